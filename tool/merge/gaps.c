#include "merge/gaps.h"

#include "result/document.h"

#include <string.h>

enum { RUNS_SHOWN = 12, FILES_SHOWN = 5 };

static const struct {
    const char *key, *many;
} fates[FATE_COUNT] = {[INPUT_DAMAGED] = {"damaged", "damaged or unreadable"},
                       [INPUT_REPEATED] = {"repeated", "repeats of ranks"},
                       [INPUT_OTHER_JOB] = {"other-job", "from other jobs"},
                       [INPUT_NOT_A_RANK] = {"not-a-rank", "not the results of ranks"}};

/* Returns how many ranks the run has. */
static uint64_t add_run(json_t *missing, uint64_t from, uint64_t end) {
    if (from >= end)
        return 0;
    json_array_append_new(missing, json_pack("{s:o, s:o}", "from", th_json_number(from), "to",
                                             th_json_number(end - 1)));
    return end - from;
}

static void spell_runs(const json_t *missing, char *text, size_t size) {
    size_t used = 0, count = json_array_size(missing);
    for (size_t i = 0; i < MIN(count, RUNS_SHOWN); i++) {
        uint32_t from = (uint32_t)th_json_get_whole(json_array_get(missing, i), "from");
        uint32_t to = (uint32_t)th_json_get_whole(json_array_get(missing, i), "to");
        used += (size_t)snprintf(text + used, size - used, "%s%u", i ? ", " : "", from);
        if (to > from)
            used += (size_t)snprintf(text + used, size - used, "-%u", to);
    }
    snprintf(text + used, size - used, "%s", count > RUNS_SHOWN ? " and more" : "");
}

static void write_missing(json_t *ranks, uint64_t size, json_t *warned) {
    json_auto_t *missing = json_array();
    uint64_t next = 0, count = 0;
    size_t i;
    json_t *present;
    json_array_foreach (json_object_get(ranks, "each"), i, present) {
        count += add_run(missing, next, th_json_get_whole(present, "rank"));
        next = th_json_get_whole(present, "rank") + 1;
    }
    count += add_run(missing, next, size);
    if (size == 0)
        th_document_warn(warned,
                         "the launcher did not give the job's size, so ranks after %ju may be "
                         "missing unseen",
                         (uintmax_t)next - 1);
    if (count == 0)
        return;
    char runs[RUNS_SHOWN * sizeof ", 4294967295-4294967295" + sizeof " and more"];
    spell_runs(missing, runs, sizeof runs);
    if (count == 1)
        th_document_warn(warned, "rank %s is missing, so the sums are too low", runs);
    else
        th_document_warn(warned, "%ju ranks are missing, so the sums are too low: %s",
                         (uintmax_t)count, runs);
    json_object_set(ranks, "missing", missing);
}

/* The reader's message starts with the path, which we give anyway. */
static const char *cause_of_damage(const struct th_input *input) {
    const char *error = json_string_value(input->error) ?: "", *after_path = strstr(error, "\": ");
    return after_path ? after_path + 3 : error;
}

static json_t *reason_for(const struct th_inputs *inputs, const struct th_input *input) {
    if (input->fate == INPUT_DAMAGED)
        return json_string(cause_of_damage(input));
    if (input->fate == INPUT_NOT_A_RANK)
        return json_string(input->is_merged ? "it is a merged result"
                                            : "it is not the result of a rank");
    if (input->fate == INPUT_OTHER_JOB)
        return json_sprintf("it is from another job: rank %u of %s", input->rank,
                            th_string_at(&inputs->jobs, input->job));
    json_auto_t *rival = th_json_text(input->rival->path);
    return json_sprintf("rank %u is repeated%s, and \"%s\" was used", input->rank,
                        input->is_forked ? " by a forked child" : "", json_string_value(rival));
}

static void write_left_out(const struct th_inputs *inputs, enum th_fate fate, json_t *ranks,
                           json_t *warned) {
    size_t count = 0;
    for (size_t i = 0; i < inputs->count; i++) {
        const struct th_input *input = &inputs->each[i];
        if (input->fate != fate)
            continue;
        json_auto_t *reason = reason_for(inputs, input);
        th_json_append(ranks, "left_out",
                       json_pack("{s:o, s:s, s:O}", "file", th_json_text(input->path), "why",
                                 fates[fate].key, "reason", reason));
        if (count++ < FILES_SHOWN)
            th_document_warn(warned, "\"%.300s\" is left out: %s", input->path,
                             json_string_value(reason) ?: "");
    }
    if (count > FILES_SHOWN)
        th_document_warn(warned, "in all, %zu files are left out as %s; `--format json` lists them",
                         count, fates[fate].many);
}

void th_gaps_write(const struct th_inputs *inputs, json_t *result) {
    json_t *ranks = json_object_get(result, "ranks");
    json_auto_t *warned = json_object();
    write_missing(ranks, th_json_get_whole(json_object_get(result, "job"), "size"), warned);
    if (json_object_get(ranks, "missing") && json_object_get(result, "regions") &&
        !json_object_get(result, "counts"))
        th_document_warn(warned, "TALLYHO_OUTPUT saves nothing for a rank that runs no region; "
                                 "`tallyho stat -o FILE` saves every rank");
    for (enum th_fate fate = INPUT_DAMAGED; fate < FATE_COUNT; fate++)
        write_left_out(inputs, fate, ranks, warned);
    json_t *warnings = json_object_get(warned, "warnings");
    json_array_extend(warnings, json_object_get(result, "warnings"));
    json_object_set(result, "warnings", warnings);
}

void th_gaps_warn_of_damage(const struct th_inputs *inputs, json_t *warnings) {
    json_auto_t *unused = json_object(), *warned = json_object();
    write_left_out(inputs, INPUT_DAMAGED, unused, warned);
    json_array_extend(warnings, json_object_get(warned, "warnings"));
}
