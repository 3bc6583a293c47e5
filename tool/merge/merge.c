/* Nearly always all files are the ranks of one job, so each is added to the sum as it is first
 * read. If some then turn out not to belong, the sum is made again from those that do. */
#include "merge/merge.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "merge/job.h"
#include "result/result.h"
#include "json/read.h"

#include <string.h>
#include <sys/stat.h>
#include <tallyho.h>

struct merger {
    const struct th_reading *reading;
    struct th_results *results;
    struct th_inputs inputs;
    size_t rank_files;
    struct th_job_sum *sum; /* NULL until it has a rank */
};

/* ---- Reading ---- */

static int add_rank(struct merger *merger, struct th_input *input, const struct th_result *result) {
    input->is_added = true;
    merger->sum = merger->sum ?: th_job_sum_open();
    return merger->sum ? th_job_sum_add(merger->sum, result, input) : FAIL_MEMORY();
}

static bool can_be_read_again(const char *path) {
    struct stat file;
    return strcmp(path, "-") != 0 && stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

/* Results are kept only until a second rank shows that they will not be printed one by one. */
static int survey(struct merger *merger, struct th_input *input) {
    struct th_inputs *inputs = &merger->inputs;
    struct th_result result;
    bool is_alone = inputs->each.count == 1 && inputs->folders == 0;
    input->status =
        th_result_read_only(input->path, is_alone ? merger->reading->wants : NULL, &result);
    if (input->status < 0) {
        input->fate = INPUT_DAMAGED;
        input->error = th_text(&inputs->arena, tallyho_error());
        return th_shortage_note(-input->status) ? input->status : 0;
    }
    bool is_apart = merger->reading->keeps_ranks_apart;
    int status = is_alone ? 0 : th_input_identify(inputs, input, &result);
    merger->rank_files += input->job != NO_ROW;
    if (status == 0 && input->job == 0 && !is_apart)
        status = add_rank(merger, input, &result);
    if (status == 0 && (is_apart || merger->rank_files < 2 || !can_be_read_again(input->path)))
        status = TH_NEW(&inputs->arena, input->held) ? 0 : FAIL_MEMORY();
    if (input->held)
        *input->held = result;
    else
        th_result_close(&result);
    return status;
}

static bool was_surveyed_right(const struct th_inputs *inputs) {
    FOR_EACH (input, inputs->each)
        if (input->is_added != (input->fate == INPUT_USED))
            return false;
    return true;
}

static int add_again(struct merger *merger, struct th_input *input) {
    if (input->held)
        return add_rank(merger, input, input->held);
    struct th_result result;
    struct th_input again = {.job = NO_ROW};
    int status = th_result_read(input->path, &result);
    status = status ?: th_input_identify(&merger->inputs, &again, &result);
    if (status == 0 && (again.job != input->job || again.rank != input->rank))
        status = FAIL(EAGAIN, "\"%.200s\" changed while it was being read; try again", input->path);
    status = status ?: add_rank(merger, input, &result);
    th_result_close(&result);
    return status;
}

static int add_chosen(struct merger *merger) {
    if (was_surveyed_right(&merger->inputs))
        return 0;
    th_job_sum_close(merger->sum);
    merger->sum = NULL;
    int status = 0;
    FOR_EACH (input, merger->inputs.each)
        if (status == 0 && input->fate == INPUT_USED)
            status = add_again(merger, input);
    return status;
}

/* ---- Handing results over ---- */

/* A zeroed result, or NULL without memory. */
static struct th_result *add_result(struct th_results *results, const char *name) {
    TH_APPEND(&results->arena, results->names, th_text(&results->arena, name));
    return TH_ADD(&results->arena, results->each);
}

static int check_output(const struct th_reading *reading, const char *path) {
    if (th_output_is_file(reading->output, strcmp(path, "-") == 0 ? "/dev/stdin" : path))
        return FAIL(EINVAL, "writing \"%s\" would destroy the result that it comes from",
                    reading->output);
    return 0;
}

/* The output may be in the folder, as an earlier merge. */
static int deliver_merged(struct merger *merger, const char *name) {
    int status = 0;
    FOR_EACH (input, merger->inputs.each)
        if (status == 0 && input->fate != INPUT_DAMAGED && !input->is_merged)
            status = check_output(merger->reading, input->path);
    status = status ?: add_chosen(merger);
    if (status < 0)
        return status;
    struct th_result *result = add_result(merger->results, name);
    return result ? th_job_sum_finish(merger->sum, &merger->inputs, result) : FAIL_MEMORY();
}

static int deliver_one(const struct merger *merger, struct th_input *input) {
    int status = merger->reading->may_rewrite ? 0 : check_output(merger->reading, input->path);
    if (status < 0 || input->status < 0)
        return status ?: FAIL(-input->status, "%s", input->error);
    struct th_result *result = add_result(merger->results, input->path);
    if (!result)
        return FAIL_MEMORY();
    *result = *input->held;
    input->held = NULL;
    return 0;
}

static void warn_of_damage(const struct th_inputs *inputs, struct th_results *results) {
    struct th_result warned = {0};
    th_inputs_report_left_out(inputs, INPUT_DAMAGED, &warned);
    FOR_EACH (warning, warned.warnings)
        TH_APPEND(&results->arena, results->warnings, th_text(&results->arena, *warning));
    th_result_close(&warned);
}

/* A damaged file costs a job only that rank, whether or not the others are merged. */
static int deliver_each(const struct merger *merger, bool is_job) {
    int status = 0;
    FOR_EACH (input, merger->inputs.each)
        if (status == 0 && !(is_job && input->fate == INPUT_DAMAGED))
            status = deliver_one(merger, input);
    if (is_job)
        warn_of_damage(&merger->inputs, merger->results);
    return status;
}

/* Each file or folder that was named gives its own result. A pipe cannot be read again. */
static int deliver_operands(const struct merger *merger, char *const *paths) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < merger->inputs.each.count; i++) {
        struct th_input *input = &merger->inputs.each.at[i];
        if (!input->is_in_folder && (input->held || input->status < 0))
            status = deliver_one(merger, input);
        else if (i == 0 || input[-1].operand != input->operand)
            status = th_results_read(merger->reading, &paths[input->operand], 1, merger->results);
    }
    return status;
}

/* One rank's file is a job too if it is all that is left of one. */
static bool is_job(const struct merger *merger) {
    size_t damaged = th_inputs_count(&merger->inputs, INPUT_DAMAGED);
    bool is_what_is_left =
        merger->inputs.folders > 0 || (damaged > 0 && damaged + 1 == merger->inputs.each.count);
    return merger->rank_files > (is_what_is_left ? 0 : 1);
}

static int read_inputs(struct merger *merger, char *const *paths, size_t count) {
    struct th_inputs *inputs = &merger->inputs;
    int status = 0;
    for (size_t i = 0; status == 0 && i < count; i++)
        status = th_inputs_add(inputs, paths[i], i);
    FOR_EACH (input, inputs->each)
        status = status ?: survey(merger, input);
    if (status < 0 || merger->reading->keeps_ranks_apart || !is_job(merger))
        return status ?: deliver_each(merger, is_job(merger));
    status = th_inputs_choose(inputs);
    if (status < 0 || !th_inputs_are_separate_runs(inputs, count))
        return status ?: deliver_merged(merger, paths[0]);
    return deliver_operands(merger, paths);
}

int th_results_read(const struct th_reading *reading, char *const *paths, size_t count,
                    struct th_results *results) {
    struct merger merger = {.reading = reading, .results = results};
    int status = read_inputs(&merger, paths, count);
    th_job_sum_close(merger.sum);
    th_inputs_free(&merger.inputs);
    return th_memory_check() ?: status;
}

void th_results_close(struct th_results *results) {
    FOR_EACH (result, results->each)
        th_result_close(result);
    th_arena_free(&results->arena);
    *results = (struct th_results){0};
}

int th_result_read_merged(const struct th_reading *reading, char *path, struct th_result *result) {
    struct th_results results = {0};
    int status = th_results_read(reading, &path, 1, &results);
    if (status == 0 && results.each.count > 1)
        status = FAIL(EINVAL, "\"%.200s\" holds %u results that are not ranks; name one of them",
                      path, results.each.count);
    *result = status == 0 ? results.each.at[--results.each.count] : (struct th_result){0};
    th_results_close(&results);
    return status;
}
