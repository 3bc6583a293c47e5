#include "merge/merge.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "merge/facts.h"
#include "merge/gaps.h"
#include "merge/profile_section.h"
#include "result/document.h"
#include "json/read.h"

#include <string.h>
#include <sys/stat.h>
#include <tallyho.h>

static int th_document_read(const char *path, json_t **json) {
    struct th_result result;
    int status = th_result_read(path, &result);
    *json = status == 0 ? th_record_to_json(&th_result_shape, &result) : NULL;
    th_result_close(&result);
    return status;
}

struct merger {
    struct th_inputs inputs;
    size_t rank_files;
    struct th_sums_of_ranks sums;
    struct th_facts facts;
    struct th_merged_profile profile;
};

static void start_sums(struct merger *merger) {
    merger->sums = EMPTY_SUMS;
    th_facts_open(&merger->facts);
    th_merged_profile_open(&merger->profile);
}

static void free_sums(struct merger *merger) {
    th_sums_free(&merger->sums);
    th_facts_free(&merger->facts);
    th_merged_profile_close(&merger->profile);
}

static int add_rank(struct merger *merger, struct th_input *input, json_t *result) {
    json_t *profile = json_object_get(result, "profile");
    input->is_added = true;
    int status = th_facts_add(&merger->facts, result, input->rank, input->path)
                     ?: th_sums_add(&merger->sums, result, input->rank);
    return status ?: profile ? th_merged_profile_add(&merger->profile, profile, input->rank) : 0;
}

static bool can_be_read_again(const char *path) {
    struct stat file;
    return strcmp(path, "-") != 0 && stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

/* Nearly always all files are the ranks of one job, so each is added as it is first read. Results
 * are kept only until a second rank shows that they will not be printed one by one. */
static int survey(struct merger *merger, struct th_input *input, bool keeps_ranks_apart) {
    json_auto_t *result = NULL;
    input->status = th_document_read(input->path, &result);
    if (input->status < 0) {
        input->fate = INPUT_DAMAGED;
        input->error = th_json_text(tallyho_error());
        return th_shortage_note(-input->status) ? input->status : 0;
    }
    bool is_alone = merger->inputs.count == 1 && merger->inputs.folders == 0;
    int status = is_alone ? 0 : th_input_identify(&merger->inputs, input, result);
    merger->rank_files += input->job != NO_ROW;
    if (keeps_ranks_apart || merger->rank_files < 2 || !can_be_read_again(input->path))
        input->held = json_incref(result);
    return status ?: input->job == 0 && !keeps_ranks_apart ? add_rank(merger, input, result) : 0;
}

static bool was_surveyed_right(const struct th_inputs *inputs) {
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->each[i].is_added != (inputs->each[i].fate == INPUT_USED))
            return false;
    return true;
}

static int add_again(struct merger *merger, struct th_input *input) {
    json_auto_t *result = json_incref(input->held);
    struct th_input again = {.job = NO_ROW};
    int status = result ? 0 : th_document_read(input->path, &result);
    status = status ?: th_input_identify(&merger->inputs, &again, result);
    if (status == 0 && (again.job != input->job || again.rank != input->rank))
        return FAIL(EAGAIN, "\"%.200s\" changed while it was being read; try again", input->path);
    return status ?: add_rank(merger, input, result);
}

static int add_chosen(struct merger *merger) {
    if (was_surveyed_right(&merger->inputs))
        return 0;
    free_sums(merger);
    start_sums(merger);
    int status = 0;
    for (size_t i = 0; status == 0 && i < merger->inputs.count; i++)
        if (merger->inputs.each[i].fate == INPUT_USED)
            status = add_again(merger, &merger->inputs.each[i]);
    return status;
}

static int deliver(const struct th_reading *reading, json_t *result, const char *name) {
    bool has_failed = json_array_append(reading->results, result) != 0 ||
                      json_array_append_new(reading->names, json_string_nocheck(name)) != 0;
    return has_failed ? FAIL_MEMORY() : 0;
}

static int check_output(const struct th_reading *reading, const char *path) {
    if (th_output_is_file(reading->output, strcmp(path, "-") == 0 ? "/dev/stdin" : path))
        return FAIL(EINVAL, "writing \"%s\" would destroy the result that it comes from",
                    reading->output);
    return 0;
}

/* The output may be in the folder, as an earlier merge. */
static int deliver_merged(struct merger *merger, const struct th_reading *reading,
                          const char *name) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < merger->inputs.count; i++) {
        const struct th_input *input = &merger->inputs.each[i];
        if (input->fate != INPUT_DAMAGED && !input->is_merged)
            status = check_output(reading, input->path);
    }
    status = status ?: add_chosen(merger);
    if (status < 0)
        return status;
    json_auto_t *result = th_facts_start_result(&merger->facts);
    status =
        result ? th_sums_write(&merger->sums, merger->facts.differences, result) : FAIL_MEMORY();
    status = status ?: th_merged_profile_write(&merger->profile, merger->sums.ranks, result);
    if (status < 0)
        return status;
    th_facts_finish_result(&merger->facts, result);
    th_gaps_write(&merger->inputs, result);
    return deliver(reading, result, name);
}

static int deliver_one(const struct th_input *input, const struct th_reading *reading) {
    int status = reading->may_rewrite ? 0 : check_output(reading, input->path);
    if (status == 0 && input->status < 0)
        return FAIL(-input->status, "%s", json_string_value(input->error) ?: "out of memory");
    return status ?: deliver(reading, input->held, input->path);
}

/* A damaged file costs a job only that rank, whether or not the others are merged. */
static int deliver_each(const struct th_inputs *inputs, const struct th_reading *reading,
                        bool is_job) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < inputs->count; i++)
        if (!is_job || inputs->each[i].fate != INPUT_DAMAGED)
            status = deliver_one(&inputs->each[i], reading);
    if (is_job)
        th_gaps_warn_of_damage(inputs, reading->warnings);
    return status;
}

/* Each file or folder that was named gives its own result. A pipe cannot be read again. */
static int deliver_operands(const struct th_inputs *inputs, const struct th_reading *reading,
                            char *const *paths) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < inputs->count; i++) {
        const struct th_input *input = &inputs->each[i];
        if (!input->is_in_folder && (input->held || input->status < 0))
            status = deliver_one(input, reading);
        else if (i == 0 || input[-1].operand != input->operand)
            status = th_results_read(reading, &paths[input->operand], 1);
    }
    return status;
}

/* One rank's file is a job too if it is all that is left of one. */
static bool is_job(const struct merger *merger) {
    size_t damaged = th_inputs_count(&merger->inputs, INPUT_DAMAGED);
    bool is_what_is_left =
        merger->inputs.folders > 0 || (damaged > 0 && damaged + 1 == merger->inputs.count);
    return merger->rank_files > (is_what_is_left ? 0 : 1);
}

static int read_inputs(struct merger *merger, const struct th_reading *reading, char *const *paths,
                       size_t count) {
    struct th_inputs *inputs = &merger->inputs;
    int status = 0;
    for (size_t i = 0; status == 0 && i < count; i++)
        status = th_inputs_add(inputs, paths[i], i);
    for (size_t i = 0; status == 0 && i < inputs->count; i++)
        status = survey(merger, &inputs->each[i], reading->keeps_ranks_apart);
    if (status < 0 || reading->keeps_ranks_apart || !is_job(merger))
        return status ?: deliver_each(inputs, reading, is_job(merger));
    status = th_inputs_choose(inputs);
    if (status < 0 || !th_inputs_are_separate_runs(inputs, count))
        return status ?: deliver_merged(merger, reading, paths[0]);
    return deliver_operands(inputs, reading, paths);
}

int th_results_read(const struct th_reading *reading, char *const *paths, size_t count) {
    struct merger merger = {0};
    start_sums(&merger);
    int status = read_inputs(&merger, reading, paths, count);
    free_sums(&merger);
    th_inputs_free(&merger.inputs);
    return status;
}

int th_result_read_merged(char *path, const char *output, json_t **result) {
    json_auto_t *results = json_array(), *names = json_array();
    int status =
        th_results_read(&(struct th_reading){output, .results = results, .names = names}, &path, 1);
    if (status == 0 && json_array_size(results) > 1)
        status = FAIL(EINVAL, "\"%.200s\" holds %zu results that are not ranks; name one of them",
                      path, json_array_size(results));
    *result = status == 0 ? json_incref(json_array_get(results, 0)) : NULL;
    return status;
}
