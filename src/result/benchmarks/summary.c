#include "result/benchmarks/summary.h"

#include "base/error.h"
#include "base/shortage.h"
#include "result/benchmarks/runs.h"
#include "result/document.h"
#include "result/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static json_t *member(json_t *object, const char *key) {
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

static json_t *statistics_object(const struct th_sample *sample, const struct th_summary *summary) {
    json_t *object =
        json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "runs", th_json_number(sample->count),
                  "min", th_json_amount(summary->min), "q1", th_json_amount(summary->q1), "q3",
                  th_json_amount(summary->q3), "max", th_json_amount(summary->max), "mad",
                  th_json_amount(summary->mad), "outliers", th_json_number(summary->outliers));
    if (isfinite(summary->high)) {
        json_object_set_new(object, "low", th_json_amount(summary->low));
        json_object_set_new(object, "high", th_json_amount(summary->high));
    }
    for (size_t i = 0; summary->min < summary->max && i < HISTOGRAM_BINS; i++)
        th_json_append(object, "histogram", th_json_number(summary->histogram[i]));
    double drift = th_drift(sample);
    if (isfinite(drift) && (drift < 1 || drift > 1))
        json_object_set_new(object, "drift", json_real(drift));
    return object;
}

static int summarise_event(json_t *owner, const json_t *runs, const char *event, json_t *figure) {
    json_t *counts = member(owner, "counts");
    const json_t *stated = json_object_get(counts, event);
    json_auto_t *median = json_copy(figure);
    struct th_run_values column;
    struct th_summary summary;
    int status = th_run_values_read(runs, event, stated ?: figure, &column);
    if (status == 0 && column.sample.count > 0 &&
        (status = th_summarise(&column.sample, &summary)) == 0) {
        json_object_set_new(median, "value", th_json_amount(summary.median));
        if (column.coverage < 1)
            json_object_set_new(median, "coverage", json_real(column.coverage));
        th_json_set(member(owner, "statistics"), event,
                    statistics_object(&column.sample, &summary));
    }
    if (!stated)
        th_json_set(counts, event, json_incref(median));
    th_run_values_free(&column);
    return status;
}

static enum th_origin origin_of(const json_t *figure) {
    enum th_origin origin = 0;
    while (origin < ORIGIN_UNAVAILABLE &&
           strcmp(th_origin_name(origin), th_json_get_text(figure, "source")) != 0)
        origin++;
    return json_is_number(json_object_get(figure, "value")) ? origin : ORIGIN_UNAVAILABLE;
}

/* Metrics take whole counts, and medians may be fractions. Since each metric is a ratio, it does no
 * harm to scale them all by one power of two, as far up as fits. */
static void set_metrics(json_t *owner, bool is_region) {
    enum { WHOLE = 1 << 30 };
    json_t *figures = json_object_get(owner, "counts"), *figure;
    const char *event;
    double greatest = 1;
    json_object_foreach (figures, event, figure)
        greatest = MAX(greatest, json_number_value(json_object_get(figure, "value")));
    struct th_count counts[2 * MAX_EVENTS];
    size_t total = 0;
    json_object_foreach (figures, event, figure) {
        const json_t *coverage = json_object_get(figure, "coverage");
        double value = json_number_value(json_object_get(figure, "value"));
        if (total < LENGTH(counts))
            counts[total++] = (struct th_count){
                .name = event,
                .origin = origin_of(figure),
                .is_under_translation = th_json_is_under_translation(figure),
                .value = (uint64_t)ldexp(value, 62 - ilogb(greatest)),
                .enabled_ns = WHOLE,
                .running_ns =
                    coverage ? (uint64_t)(MIN(json_number_value(coverage), 1) * WHOLE) : WHOLE};
    }
    for (const struct th_metric *metric = th_metrics; metric->name; metric++) {
        struct th_ratio ratio;
        /* A region's CPU time includes reading it, and its wall time does not. */
        if (!(is_region && strcmp(metric->name, "cpus-used") == 0) &&
            th_metric_evaluate(metric, counts, total, &ratio))
            th_json_set(member(owner, "metrics"), metric->name, th_json_metric(metric, &ratio));
    }
}

static int summarise_runs(json_t *owner, const json_t *runs, bool is_region) {
    json_auto_t *events = th_runs_events(runs);
    const char *event;
    json_t *figure;
    int status = member(owner, "counts") ? 0 : FAIL_MEMORY();
    json_object_foreach (events, event, figure)
        status = status ?: summarise_event(owner, runs, event, figure);
    if (!json_object_get(owner, "metrics"))
        set_metrics(owner, is_region);
    return status;
}

static json_t *median_calls(const json_t *runs) {
    size_t count = json_array_size(runs);
    double *calls = th_needed(calloc(count, sizeof *calls));
    if (!calls)
        return NULL;
    for (size_t i = 0; i < count; i++)
        calls[i] = json_number_value(json_object_get(json_array_get(runs, i), "calls"));
    th_sort_values(calls, count);
    json_t *median = th_json_amount(calls[(count - 1) / 2] / 2 + calls[count / 2] / 2);
    free(calls);
    return median;
}

int th_benchmark_summarise(json_t *benchmark) {
    const json_t *runs = json_object_get(benchmark, "runs");
    int status = summarise_runs(benchmark, runs, false);
    if (json_object_get(benchmark, "regions"))
        return status;
    json_auto_t *by_region = th_runs_by_region(runs);
    const char *name;
    json_t *own_runs;
    json_object_foreach (by_region, name, own_runs) {
        json_t *region = json_pack("{s:s, s:o}", "name", name, "calls", median_calls(own_runs));
        if (!th_json_append(benchmark, "regions", region))
            return FAIL_MEMORY();
        status = status ?: summarise_runs(region, own_runs, true);
    }
    return status;
}

static int compare_events(json_t *owner, struct th_runs_pair pair) {
    json_t *figure;
    json_object_foreach (json_object_get(owner, "counts"), pair.event, figure) {
        struct th_ratio_test comparison;
        pair.figure = figure;
        int status = th_runs_compare(&pair, &comparison);
        if (status < 0)
            return status;
        if (status > 0)
            th_json_set(member(owner, "comparison"), pair.event,
                        th_json_comparison(&comparison, pair.event, figure));
    }
    return 0;
}

size_t th_varying_figures(const json_t *owner) {
    size_t count = 0;
    const char *event;
    json_t *statistics;
    json_object_foreach (json_object_get(owner, "statistics"), event, statistics)
        count +=
            !json_equal(json_object_get(statistics, "min"), json_object_get(statistics, "max"));
    return count;
}

int th_benchmark_compare(json_t *benchmark, const json_t *first) {
    struct th_runs_pair pair = {.old = json_object_get(first, "runs"),
                                .new = json_object_get(benchmark, "runs"),
                                .is_interleaved = true,
                                .figures = th_varying_figures(benchmark)};
    int status = compare_events(benchmark, pair);

    json_auto_t *old = th_runs_by_region(pair.old), *new = th_runs_by_region(pair.new);
    json_t *regions = json_object_get(benchmark, "regions"), *region;
    size_t i;
    json_array_foreach (regions, i, region)
        pair.figures += th_varying_figures(region);
    json_array_foreach (regions, i, region) {
        pair.old = json_object_get(old, th_json_get_text(region, "name"));
        pair.new = json_object_get(new, th_json_get_text(region, "name"));
        status = status ?: compare_events(region, pair);
    }
    return status;
}

json_t *th_benchmarks_completed(const json_t *result) {
    json_auto_t *completed = json_array();
    json_t *given;
    size_t i;
    json_array_foreach (json_object_get(result, "benchmarks"), i, given) {
        bool is_whole = json_object_get(given, "statistics");
        json_t *benchmark = is_whole ? json_incref(given) : json_deep_copy(given);
        if (json_array_append_new(completed, benchmark) != 0)
            return NULL;
        if (!is_whole && (th_benchmark_summarise(benchmark) < 0 ||
                          (i > 0 && th_benchmark_compare(benchmark, json_array_get(completed, 0)))))
            return NULL;
    }
    return json_incref(completed);
}
