/* The rules of a result that its shapes cannot state: lengths, indexes and order. */
#include "json/read.h"

#include "base/error.h"
#include "profile/data.h"

#include <stdlib.h>

#define DAMAGED(...) FAIL(EBADMSG, "it is damaged: " __VA_ARGS__)

static int check_histograms(struct th_regions regions) {
    FOR_EACH (region, regions) {
        const struct th_call_histogram *histogram = region->call_histogram;
        if (histogram && histogram->edges_ns.count != histogram->calls.count + 1)
            return DAMAGED(
                "regions[%td].call_histogram does not have one more edge than it has bins",
                region - regions.at);
        if (histogram && histogram->calls.count > MAX_HISTOGRAM_BINS)
            return DAMAGED("regions[%td].call_histogram has too many bins", region - regions.at);
    }
    return 0;
}

/* A column that had lost a value would show the later ones against the wrong times. */
static int check_columns(struct th_series_columns columns, size_t samples, size_t series,
                         const char *key) {
    FOR_EACH (column, columns)
        if (column->values.count != samples ||
            (column->coverages.at && column->coverages.count != samples))
            return DAMAGED("series[%zu].%s.%.200s does not have one value for each time", series,
                           key, column->name);
    return 0;
}

static int check_series(const struct th_result *result) {
    int status = 0;
    for (size_t i = 0; status == 0 && i < result->series.count; i++) {
        const struct th_series *series = &result->series.at[i];
        status = check_columns(series->counts, series->time_ns.count, i, "counts")
                     ?: check_columns(series->metrics, series->time_ns.count, i, "metrics");
    }
    return status;
}

/* These give the fault in words, or NULL. `ends` has room for the end of every call. */
static const char *fault_of_times(const struct th_timeline_thread *thread, uint64_t *ends) {
    const uint64_t longest_ns = UINT64_C(1) << 61;
    for (size_t i = 0, depth = 0; i < thread->start_ns.count; i++) {
        uint64_t start = thread->start_ns.at[i], duration = thread->duration_ns.at[i];
        if (start > longest_ns || duration > longest_ns)
            return "has a time that is out of range";
        if (i > 0 && start < thread->start_ns.at[i - 1])
            return "does not have its calls in the order of their starts";
        while (depth > 0 && ends[depth - 1] <= start)
            depth--;
        if (depth > 0 && start + duration > ends[depth - 1])
            return "has a call that outlasts the one around it";
        ends[depth++] = start + duration;
    }
    return NULL;
}

static const char *fault_of_indexes(const struct th_timeline_thread *thread, size_t labels) {
    size_t calls = thread->label_index.count;
    if (thread->start_ns.count != calls || thread->duration_ns.count != calls)
        return "does not have a label, a start and a duration for each call";
    FOR_EACH (label, thread->label_index)
        if (*label >= labels)
            return "has a label_index past the list of labels";
    FOR_EACH (open, thread->open_index) {
        if (*open >= calls)
            return "has an open_index past its calls";
        if (open > thread->open_index.at && *open <= open[-1])
            return "does not have its open_index in rising order";
    }
    return NULL;
}

static int check_timeline(const struct th_timeline *timeline) {
    FOR_EACH (process, timeline->processes) {
        FOR_EACH (thread, process->threads) {
            uint64_t *ends = calloc(thread->start_ns.count + 1, sizeof *ends);
            if (!ends)
                return FAIL_MEMORY();
            const char *fault =
                fault_of_indexes(thread, timeline->labels.count) ?: fault_of_times(thread, ends);
            free(ends);
            if (fault)
                return DAMAGED("timeline.processes[%td].threads[%td] %s",
                               process - timeline->processes.at, thread - process->threads.at,
                               fault);
        }
    }
    return 0;
}

static int check_job(const struct th_job *job) {
    uint64_t size = th_is_known(job->size) ? th_whole_of(job->size) : UINT32_MAX;
    if (size > UINT32_MAX || th_whole_of(job->rank) >= size)
        return DAMAGED("job.rank and job.size are not those of a job");
    return 0;
}

static int check_profile(const struct th_profile *profile) {
    struct th_profile_data data;
    int status = th_profile_data_open(&data, profile);
    th_profile_data_free(&data);
    return status;
}

int th_result_check(const struct th_result *result) {
    int status = check_histograms(result->regions) ?: check_series(result);
    if (status == 0 && result->timeline)
        status = check_timeline(result->timeline);
    if (status == 0 && result->job)
        status = check_job(result->job);
    return status == 0 && result->profile ? check_profile(result->profile) : status;
}
