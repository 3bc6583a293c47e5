#include "result/benchmarks/section.h"

#include "base/error.h"
#include "base/shortage.h"
#include "result/benchmarks/runs.h"
#include "result/benchmarks/summary.h"
#include "result/document.h"

#include <math.h>
#include <string.h>

json_t *th_benchmark_add(json_t *result, const struct th_benchmark_subject *subject) {
    json_t *benchmark = json_object();
    for (char *const *word = subject->command; word && *word; word++)
        th_json_append(benchmark, "command", th_json_text(*word));
    if (subject->function)
        json_object_set_new(benchmark, "function", th_json_text(subject->function));
    if (subject->label)
        json_object_set_new(benchmark, "label", th_json_text(subject->label));
    if (json_object_size(subject->parameters) > 0)
        json_object_set_new(benchmark, "parameters", json_deep_copy(subject->parameters));
    json_object_set_new(benchmark, "counts", json_object());
    json_object_set_new(benchmark, "runs", json_array());
    if (th_shortage() == ENOMEM) { /* the caller may go on without it */
        json_decref(benchmark);
        return NULL;
    }
    return th_json_append(result, "benchmarks", benchmark) ? benchmark : NULL;
}

static void divide(json_t *object, const char *key, uint64_t calls) {
    const json_t *value = json_object_get(object, key);
    if (calls > 1 && json_is_number(value))
        json_object_set_new(object, key, th_json_amount(json_number_value(value) / (double)calls));
}

/* Takes over `counts`, and gives it back with the figures of one call. A peak is not shared out. */
static json_t *for_one_call(json_t *counts, uint64_t calls) {
    const char *event;
    json_t *figure;
    json_object_foreach (counts, event, figure)
        if (strcmp(event, "max-rss") != 0)
            divide(figure, "value", calls);
    return counts;
}

/* Threads and percentiles, in every run, would make the file many times larger. */
static json_t *brief_region(const json_t *region, uint64_t calls) {
    json_t *counts = json_deep_copy(json_object_get(region, "counts")) ?: json_object();
    json_t *brief =
        json_pack("{s:O, s:O, s:o}", "name", json_object_get(region, "name"), "calls",
                  json_object_get(region, "calls"), "counts", for_one_call(counts, calls));
    divide(brief, "calls", calls);
    return brief;
}

int th_benchmark_add_run(json_t *benchmark, const struct th_benchmark_run *run) {
    json_t *object = json_object(), *counts = th_json_counts(run->counts, run->count_total);
    json_auto_t *more = json_deep_copy(run->json_counts);
    json_object_update(counts, more);
    if (run->round)
        json_object_set_new(object, "round", th_json_number(run->round));
    if (run->calls)
        json_object_set_new(object, "calls", th_json_number(run->calls));
    bool is_whole = json_object_set_new(object, "counts", for_one_call(counts, run->calls)) == 0;
    for (size_t i = 0; i < json_array_size(run->regions); i++)
        is_whole &= th_json_append(object, "regions",
                                   brief_region(json_array_get(run->regions, i), run->calls));
    return th_json_append(benchmark, "runs", object) && is_whole ? 0 : FAIL_MEMORY();
}

static bool median_is_tight(const struct th_runs_pair *pair, double precision) {
    struct th_run_values column;
    struct th_summary summary;
    bool is_tight = th_run_values_read(pair->old, pair->event, pair->figure, &column) == 0 &&
                    th_summarise(&column.sample, &summary) == 0 &&
                    th_summary_is_tight(&summary, precision);
    th_run_values_free(&column);
    return is_tight;
}

bool th_benchmarks_are_tight(const json_t *result, const char *event, double precision) {
    const json_t *benchmarks = json_object_get(result, "benchmarks");
    const json_t *first_runs = json_object_get(json_array_get(benchmarks, 0), "runs");
    json_auto_t *events = th_runs_events(first_runs);
    struct th_runs_pair pair = {.old = first_runs,
                                .event = event,
                                .figure = json_object_get(events, event),
                                .is_interleaved = true,
                                .figures = json_object_size(events)};
    if (!json_is_number(json_object_get(pair.figure, "value")))
        return json_array_size(first_runs) > 0;
    if (json_array_size(benchmarks) == 1)
        return median_is_tight(&pair, precision);
    for (size_t i = 1; i < json_array_size(benchmarks); i++) {
        struct th_ratio_test comparison;
        pair.new = json_object_get(json_array_get(benchmarks, i), "runs");
        int status = th_runs_compare(&pair, &comparison);
        if (status > 0 ? !th_comparison_is_tight(&comparison, precision)
                       : json_array_size(pair.new) == 0)
            return false;
    }
    return true;
}

/* Leaves in the runs only what the medians are made of, so that anyone can work them out again. */
static void drop_unused(const json_t *runs) {
    json_auto_t *events = th_runs_events(runs);
    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *counts = json_object_get(json_array_get(runs, i), "counts"), *figure;
        const char *event;
        void *next;
        json_object_foreach_safe (counts, next, event, figure)
            if (!th_json_figures_alike(figure, json_object_get(events, event)))
                json_object_del(counts, event);
    }
}

static void drop_all_unused(const json_t *runs) {
    json_auto_t *by_region = th_runs_by_region(runs);
    const char *name;
    json_t *own_runs;
    json_object_foreach (by_region, name, own_runs)
        drop_unused(own_runs);
    drop_unused(runs);
}

static void warn_of_drift(json_t *result, const json_t *benchmark, size_t number) {
    const json_t *time = json_object_get(json_object_get(benchmark, "statistics"), "wall-time");
    const json_t *drift = json_object_get(time, "drift");
    if (drift && json_object_get(result, "command"))
        th_document_warn(result,
                         "the later runs took %.0f%% %s time than the earlier ones; look for other "
                         "load, heat, or files that the runs leave behind",
                         100 * fabs(json_real_value(drift) - 1),
                         json_real_value(drift) > 1 ? "more" : "less");
    else if (drift)
        th_document_warn(
            result,
            "benchmark %zu drifted: its later runs took %.0f%% %s time than its earlier "
            "ones; warm up for longer, or look for other load, heat, or files that the "
            "runs leave behind",
            number, 100 * fabs(json_real_value(drift) - 1),
            json_real_value(drift) > 1 ? "more" : "less");
}

int th_benchmarks_finish(json_t *result) {
    json_t *benchmarks = json_object_get(result, "benchmarks"), *benchmark;
    size_t i;
    json_array_foreach (benchmarks, i, benchmark) {
        json_auto_t *runs = json_incref(json_object_get(benchmark, "runs"));
        drop_all_unused(runs);
        int status = th_benchmark_summarise(benchmark);
        if (status == 0 && i > 0)
            status = th_benchmark_compare(benchmark, json_array_get(benchmarks, 0));
        if (status < 0)
            return status;
        warn_of_drift(result, benchmark, i + 1);
        /* The long list goes last, for those who read the file. */
        json_object_del(benchmark, "runs");
        json_object_set(benchmark, "runs", runs);
    }
    return 0;
}
