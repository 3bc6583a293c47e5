#include "merge/job.h"

#include "base/error.h"
#include "base/shortage.h"
#include "merge/facts.h"
#include "merge/profile_section.h"
#include "result/document.h"

#include <inttypes.h>
#include <stdlib.h>

enum { RUNS_SHOWN = 12 };

struct th_job_sum {
    struct th_sums_of_ranks sums;
    struct th_facts facts;
    struct th_merged_profile profile;
};

struct th_job_sum *th_job_sum_open(void) {
    struct th_job_sum *sum = th_needed(calloc(1, sizeof *sum));
    if (!sum)
        return NULL;
    sum->sums = EMPTY_SUMS;
    th_facts_open(&sum->facts);
    th_merged_profile_open(&sum->profile);
    return sum;
}

void th_job_sum_close(struct th_job_sum *sum) {
    if (!sum)
        return;
    th_sums_free(&sum->sums);
    th_facts_free(&sum->facts);
    th_merged_profile_close(&sum->profile);
    free(sum);
}

int th_job_sum_add(struct th_job_sum *sum, const struct th_result *result,
                   const struct th_input *input) {
    json_auto_t *json = th_record_to_json(&th_result_shape, result);
    json_t *profile = json_object_get(json, "profile");
    int status = th_facts_add(&sum->facts, json, input->rank, input->path)
                     ?: th_sums_add(&sum->sums, json, input->rank);
    return status ?: profile ? th_merged_profile_add(&sum->profile, profile, input->rank) : 0;
}

/* ---- Missing ranks ---- */

/* Gives how many ranks the run has. */
static uint64_t add_missing_run(struct th_result *result, uint64_t from, uint64_t end) {
    if (from >= end)
        return 0;
    TH_APPEND(&result->arena, result->ranks->missing, {.from = from, .to = end - 1});
    return end - from;
}

static void put_missing_runs(const void *subject, FILE *stream) {
    const struct th_job_ranks *ranks = subject;
    for (size_t i = 0; i < MIN(ranks->missing.count, RUNS_SHOWN); i++) {
        const struct th_missing_ranks *run = &ranks->missing.at[i];
        fprintf(stream, "%s%" PRIu64, i ? ", " : "", run->from);
        if (run->to > run->from)
            fprintf(stream, "-%" PRIu64, run->to);
    }
    fputs(ranks->missing.count > RUNS_SHOWN ? " and more" : "", stream);
}

static void report_missing(struct th_result *result) {
    uint64_t size = th_whole_of(result->job->size), next = 0, count = 0;
    FOR_EACH (present, result->ranks->each) {
        count += add_missing_run(result, next, present->rank);
        next = present->rank + 1;
    }
    count += add_missing_run(result, next, size);
    if (size == 0)
        th_result_warn(result,
                       "the launcher did not give the job's size, so ranks after %" PRIu64
                       " may be missing unseen",
                       next - 1);
    if (count == 0)
        return;
    const char *runs = th_printed(&result->arena, put_missing_runs, result->ranks);
    if (count == 1)
        th_result_warn(result, "rank %s is missing, so the sums are too low", runs);
    else
        th_result_warn(result, "%" PRIu64 " ranks are missing, so the sums are too low: %s", count,
                       runs);
    if (result->regions.at && !result->counts.at)
        th_result_warn(result, "TALLYHO_OUTPUT saves nothing for a rank that runs no region; "
                               "`tallyho stat -o FILE` saves every rank");
}

int th_job_sum_finish(struct th_job_sum *sum, const struct th_inputs *inputs,
                      struct th_result *result) {
    json_auto_t *json = th_facts_start_result(&sum->facts);
    int status = json ? th_sums_write(&sum->sums, sum->facts.differences, json) : FAIL_MEMORY();
    status = status ?: th_merged_profile_write(&sum->profile, sum->sums.ranks, json);
    if (status < 0)
        return status;
    th_facts_finish_result(&sum->facts, json);
    th_record_from_json(&result->arena, &th_result_shape, json, result);
    if (th_shortage() == ENOMEM)
        return th_shortage_check();
    struct th_texts later = result->warnings;
    result->warnings = (struct th_texts){0};
    report_missing(result);
    for (enum th_fate fate = INPUT_DAMAGED; fate < FATE_COUNT; fate++)
        th_inputs_report_left_out(inputs, fate, result);
    FOR_EACH (warning, later)
        TH_APPEND(&result->arena, result->warnings, *warning);
    return 0;
}
