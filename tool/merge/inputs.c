#include "merge/inputs.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"
#include "result/result.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { FILES_SHOWN = 5 };

/* ---- Finding the files ---- */

/* `path` is from the arena, so it is empty if that had no memory. */
static int add_file(struct th_inputs *inputs, const char *path, size_t operand) {
    TH_APPEND(&inputs->arena, inputs->each, {.path = path, .operand = operand, .job = NO_ROW});
    return th_memory_check();
}

/* A name with a leading dot may be the draft of a save. */
static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static int is_json(const struct dirent *entry) {
    return is_visible(entry) && th_same_name(strrchr(entry->d_name, '.') ?: "", ".json");
}

/* A pipe would wait for a writer. A broken link stays, to be reported. */
static int add_entry(struct th_inputs *inputs, const char *folder, const char *name,
                     size_t operand) {
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    const char *path = th_format(&inputs->arena, "%s%s%s", folder, slash, name);
    struct stat file;
    return stat(path, &file) != 0 || S_ISREG(file.st_mode) ? add_file(inputs, path, operand) : 0;
}

static int add_entries(struct th_inputs *inputs, const char *folder, size_t operand,
                       int (*is_wanted)(const struct dirent *entry)) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_wanted, versionsort), status = 0;
    if (count < 0)
        return th_fail_errno("cannot read the folder \"%s\"", folder);
    for (int i = 0; i < count; i++) {
        status = status ?: add_entry(inputs, folder, entries[i]->d_name, operand);
        free(entries[i]);
    }
    free(entries);
    return status;
}

int th_inputs_add(struct th_inputs *inputs, const char *path, size_t operand) {
    struct stat file;
    if (strcmp(path, "-") == 0 || stat(path, &file) != 0 || !S_ISDIR(file.st_mode))
        return add_file(inputs, th_text(&inputs->arena, path), operand);
    size_t before = inputs->each.count;
    inputs->folders++;
    int status = add_entries(inputs, path, operand, is_json);
    if (status == 0 && inputs->each.count == before)
        status = add_entries(inputs, path, operand, is_visible);
    if (status == 0 && inputs->each.count == before)
        return FAIL(ENOENT, "cannot read \"%.200s\": the folder has no files", path);
    for (size_t i = before; i < inputs->each.count; i++)
        inputs->each.at[i].is_in_folder = true;
    return status;
}

void th_inputs_free(struct th_inputs *inputs) {
    FOR_EACH (input, inputs->each)
        if (input->held)
            th_result_close(input->held);
    th_text_index_free(&inputs->jobs);
    th_arena_free(&inputs->arena);
}

/* ---- Choosing the ranks ---- */

static const char *job_in_words(struct th_arena *arena, const struct th_job *job) {
    const char *id = job->id ?: "", *launcher = job->launcher ?: "";
    const char *size = th_is_known(job->size)
                           ? th_format(arena, "%" PRIu64 " ranks", th_whole_of(job->size))
                           : "unknown size";
    return th_format(arena, "%s%s (%s%s%s)", *id ? "job " : "a job with no id", id, launcher,
                     *launcher ? ", " : "", size);
}

/* A job of one has nothing to merge with, and benchmarks do not add up. */
static bool is_rank(const struct th_result *result) {
    return result->job && th_is_known(result->job->rank) && th_whole_of(result->job->size) != 1 &&
           !result->benchmarks.at;
}

int th_input_identify(struct th_inputs *inputs, struct th_input *input,
                      const struct th_result *result) {
    if (!is_rank(result)) {
        input->fate = INPUT_NOT_A_RANK;
        input->is_merged = result->ranks;
        return 0;
    }
    input->job = th_text_index_enter(&inputs->jobs, job_in_words(&inputs->arena, result->job));
    input->rank = (uint32_t)th_whole_of(result->job->rank);
    input->ended_at = th_whole_of(result->job->ended_at);
    input->is_forked = result->job->forked;
    return input->job == NO_ROW ? FAIL_MEMORY() : 0;
}

/* By job and rank, with the file to use first. */
static int by_preference(const void *first, const void *second) {
    const struct th_input *a = *(struct th_input *const *)first,
                          *b = *(struct th_input *const *)second;
    return th_compare(th_pair(a->job, a->rank), th_pair(b->job, b->rank))
               ?: th_compare(a->is_forked, b->is_forked)
               ?: th_compare(b->ended_at, a->ended_at) ?: (a > b) - (a < b);
}

/* Marks repeats on the way. Returns the job with the most ranks, or of equals the newest. */
static uint32_t find_main_job(struct th_input **sorted, size_t count) {
    uint32_t best = NO_ROW;
    uint64_t best_ranks = 0, best_end = 0, ranks = 0, end = 0;
    const struct th_input *used = NULL;
    for (size_t i = 0; i < count; i++) {
        struct th_input *input = sorted[i];
        bool is_same_job = used && used->job == input->job;
        if (is_same_job && used->rank == input->rank) {
            input->fate = INPUT_REPEATED;
            input->rival = used;
            continue;
        }
        used = input;
        ranks = is_same_job ? ranks + 1 : 1;
        end = is_same_job ? MAX(end, input->ended_at) : input->ended_at;
        if (ranks > best_ranks || (ranks == best_ranks && end > best_end)) {
            best = input->job;
            best_ranks = ranks;
            best_end = end;
        }
    }
    return best;
}

int th_inputs_choose(struct th_inputs *inputs) {
    struct th_input **sorted = calloc(inputs->each.count + 1, sizeof(struct th_input *));
    if (!sorted)
        return FAIL_MEMORY();
    size_t count = 0;
    FOR_EACH (input, inputs->each)
        if (input->job != NO_ROW)
            sorted[count++] = input;
    qsort(sorted, count, sizeof(struct th_input *), by_preference);
    uint32_t job = find_main_job(sorted, count);
    for (size_t i = 0; i < count; i++)
        if (sorted[i]->job != job)
            sorted[i]->fate = INPUT_OTHER_JOB;
    free(sorted);
    return 0;
}

size_t th_inputs_count(const struct th_inputs *inputs, enum th_fate fate) {
    size_t count = 0;
    FOR_EACH (input, inputs->each)
        count += input->fate == fate;
    return count;
}

/* Folders may hold parts of one job, as from each host's own disk. They do not if two have the same
 * rank, or if one would add nothing. */
static bool are_parts_of_a_job(const struct th_inputs *inputs) {
    size_t adding = 0, last = SIZE_MAX;
    FOR_EACH (input, inputs->each) {
        if (input->rival && input->rival->operand != input->operand)
            return false;
        if (input->fate == INPUT_USED && input->operand != last) {
            last = input->operand;
            adding++;
        }
    }
    return adding == inputs->folders;
}

static bool names_a_rank(const struct th_inputs *inputs) {
    FOR_EACH (input, inputs->each)
        if (!input->is_in_folder && input->job != NO_ROW)
            return true;
    return false;
}

bool th_inputs_are_separate_runs(const struct th_inputs *inputs, size_t operands) {
    if (inputs->folders == operands)
        return !are_parts_of_a_job(inputs);
    if (inputs->folders > 0)
        return inputs->folders == 1 && !names_a_rank(inputs);
    return th_inputs_count(inputs, INPUT_USED) == 1 && th_inputs_count(inputs, INPUT_DAMAGED) == 0;
}

/* ---- What is left out ---- */

static const struct {
    const char *key, *many;
} fates[FATE_COUNT] = {[INPUT_DAMAGED] = {"damaged", "damaged or unreadable"},
                       [INPUT_REPEATED] = {"repeated", "repeats of ranks"},
                       [INPUT_OTHER_JOB] = {"other-job", "from other jobs"},
                       [INPUT_NOT_A_RANK] = {"not-a-rank", "not the results of ranks"}};

/* The reader's message starts with the path, which we give anyway. */
static const char *cause_of_damage(const struct th_input *input) {
    const char *after_path = strstr(input->error, "\": ");
    return after_path ? after_path + 3 : input->error;
}

static const char *reason_for(struct th_arena *arena, const struct th_inputs *inputs,
                              const struct th_input *input) {
    if (input->fate == INPUT_DAMAGED)
        return th_text(arena, cause_of_damage(input));
    if (input->fate == INPUT_NOT_A_RANK)
        return input->is_merged ? "it is a merged result" : "it is not the result of a rank";
    if (input->fate == INPUT_OTHER_JOB)
        return th_format(arena, "it is from another job: rank %u of %s", input->rank,
                         inputs->jobs.at[input->job]);
    return th_format(arena, "rank %u is repeated%s, and \"%s\" was used", input->rank,
                     input->is_forked ? " by a forked child" : "", input->rival->path);
}

void th_inputs_report_left_out(const struct th_inputs *inputs, enum th_fate fate,
                               struct th_result *result) {
    struct th_arena *arena = &result->arena;
    size_t count = 0;
    FOR_EACH (input, inputs->each) {
        if (input->fate != fate)
            continue;
        const char *reason = reason_for(arena, inputs, input);
        if (result->ranks)
            TH_APPEND(
                arena, result->ranks->left_out,
                {.file = th_text(arena, input->path), .why = fates[fate].key, .reason = reason});
        if (count++ < FILES_SHOWN)
            th_result_warn(result, "\"%.300s\" is left out: %s", input->path, reason);
    }
    if (count > FILES_SHOWN)
        th_result_warn(result, "in all, %zu files are left out as %s; `--format json` lists them",
                       count, fates[fate].many);
}
