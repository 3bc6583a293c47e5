#include "merge/inputs.h"

#include "base/error.h"
#include "base/text.h"
#include "result/document.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Takes over the path. */
static int add_file(struct th_inputs *inputs, char *path, size_t operand) {
    if (path && inputs->count == inputs->room) {
        size_t room = 2 * inputs->room + 16;
        struct th_input *each = reallocarray(inputs->each, room, sizeof *each);
        inputs->each = each ?: inputs->each;
        inputs->room = each ? room : inputs->room;
    }
    if (!path || inputs->count == inputs->room) {
        free(path);
        return FAIL_MEMORY();
    }
    inputs->each[inputs->count++] =
        (struct th_input){.path = path, .operand = operand, .job = NO_ROW};
    return 0;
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
    char *path;
    struct stat file;
    if (asprintf(&path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name) < 0)
        return FAIL_MEMORY();
    if (stat(path, &file) != 0 || S_ISREG(file.st_mode))
        return add_file(inputs, path, operand);
    free(path);
    return 0;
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
        return add_file(inputs, strdup(path), operand);
    size_t before = inputs->count;
    inputs->folders++;
    int status = add_entries(inputs, path, operand, is_json);
    if (status == 0 && inputs->count == before)
        status = add_entries(inputs, path, operand, is_visible);
    if (status == 0 && inputs->count == before)
        return FAIL(ENOENT, "cannot read \"%.200s\": the folder has no files", path);
    for (size_t i = before; i < inputs->count; i++)
        inputs->each[i].is_in_folder = true;
    return status;
}

static json_t *job_in_words(const json_t *job) {
    const char *id = th_json_get_text(job, "id"), *launcher = th_json_get_text(job, "launcher");
    char size[48] = "unknown size";
    if (json_object_get(job, "size"))
        snprintf(size, sizeof size, "%ju ranks", (uintmax_t)th_json_get_whole(job, "size"));
    return json_sprintf("%s%s (%s%s%s)", *id ? "job " : "a job with no id", id, launcher,
                        *launcher ? ", " : "", size);
}

/* A job of one has nothing to merge with, and benchmarks do not add up. */
static bool is_rank(const json_t *result) {
    const json_t *job = json_object_get(result, "job");
    return json_object_get(job, "rank") && th_json_get_whole(job, "size") != 1 &&
           !json_object_get(result, "benchmarks");
}

int th_input_identify(struct th_inputs *inputs, struct th_input *input, const json_t *result) {
    const json_t *job = json_object_get(result, "job");
    if (!is_rank(result)) {
        input->fate = INPUT_NOT_A_RANK;
        input->is_merged = json_object_get(result, "ranks");
        return 0;
    }
    json_auto_t *words = job_in_words(job);
    input->job = words ? th_strings_enter(&inputs->jobs, json_string_value(words)) : NO_ROW;
    input->rank = (uint32_t)th_json_get_whole(job, "rank");
    input->ended_at = th_json_get_whole(job, "ended_at");
    input->is_forked = json_is_true(json_object_get(job, "forked"));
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
    struct th_input **sorted = calloc(inputs->count + 1, sizeof(struct th_input *));
    if (!sorted)
        return FAIL_MEMORY();
    size_t count = 0;
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->each[i].job != NO_ROW)
            sorted[count++] = &inputs->each[i];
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
    for (size_t i = 0; i < inputs->count; i++)
        count += inputs->each[i].fate == fate;
    return count;
}

/* Folders may hold parts of one job, as from each host's own disk. They do not if two have the same
 * rank, or if one would add nothing. */
static bool are_parts_of_a_job(const struct th_inputs *inputs) {
    size_t adding = 0, last = SIZE_MAX;
    for (size_t i = 0; i < inputs->count; i++) {
        const struct th_input *input = &inputs->each[i];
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
    for (size_t i = 0; i < inputs->count; i++)
        if (!inputs->each[i].is_in_folder && inputs->each[i].job != NO_ROW)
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

void th_inputs_free(struct th_inputs *inputs) {
    for (size_t i = 0; i < inputs->count; i++) {
        free(inputs->each[i].path);
        json_decref(inputs->each[i].held);
        json_decref(inputs->each[i].error);
    }
    free(inputs->each);
    th_strings_free(&inputs->jobs);
}
