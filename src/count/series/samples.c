#include "count/series/samples.h"

#include "base/error.h"
#include "base/shortage.h"
#include "count/events/metrics.h"
#include "machine/calendar.h"
#include "result/document.h"

#include <tallyho.h>

/* There may be millions, and each allocation that fails takes several system calls. */
static bool has_sample(const struct th_samples *samples, size_t index) {
    return index < samples->count && th_shortage() != ENOMEM;
}

struct th_count th_samples_count(const struct th_samples *samples, size_t index, size_t event) {
    struct th_count count =
        th_layout_count(samples->layout, event, th_samples_row(samples, index) + 1);
    th_counts_withhold(&count, samples->withholds);
    return count;
}

/* A column is described like the count of the whole series, with a list in place of the value. */
static json_t *count_column(const struct th_samples *samples, size_t event) {
    json_t *values = json_array(), *coverages = json_array();
    struct th_sum sum = {0};
    struct th_count missing = {0};
    for (size_t i = 0; has_sample(samples, i); i++) {
        struct th_count count = th_samples_count(samples, i, event);
        bool is_known = count.origin != ORIGIN_UNAVAILABLE;
        json_array_append_new(values, is_known ? th_json_number(count.value) : json_null());
        json_array_append_new(coverages, json_real(th_count_coverage(&count)));
        if (!is_known && !count.enabled_ns)
            missing = count;
        else
            th_sum_add(&sum, &count);
    }
    struct th_count whole = sum.count.name ? th_sum_result(&sum) : missing;
    json_t *column = th_json_count(&whole);
    json_object_del(column, "value");
    json_object_del(column, "partial");
    json_object_del(column, "translation_cost");
    json_object_del(column, "doubt");
    json_object_set_new(column, "values", values);
    if (json_object_get(column, "coverage"))
        json_object_set(column, "coverages", coverages);
    json_decref(coverages);
    return column;
}

static void add_metric_column(json_t *metrics, const struct th_samples *samples,
                              const struct th_metric *metric) {
    const struct th_layout *layout = samples->layout;
    json_t *values = json_array(), *coverages = json_array(), *column = NULL;
    bool is_scaled = false;
    for (size_t i = 0; has_sample(samples, i); i++) {
        struct th_count counts[MAX_EVENTS];
        struct th_ratio ratio;
        for (size_t event = 0; event < layout->event_count; event++)
            counts[event] = th_samples_count(samples, i, event);
        if (i == 0 && !th_metric_applies(metric, counts, layout->event_count))
            break;
        bool is_known = (samples->withholds ? th_metric_evaluate : th_metric_estimate)(
            metric, counts, layout->event_count, &ratio);
        json_array_append_new(values, is_known ? json_real(ratio.value) : json_null());
        json_array_append_new(coverages, json_real(is_known ? ratio.coverage : 0));
        is_scaled |= is_known && ratio.coverage < 1;
        if (is_known && !column)
            column = th_json_metric(metric, &ratio);
    }
    if (column) {
        json_object_del(column, "value");
        json_object_del(column, "coverage");
        json_object_set(column, "values", values);
        if (is_scaled)
            json_object_set(column, "coverages", coverages);
        json_object_set_new(metrics, metric->name, column);
    }
    json_decref(values);
    json_decref(coverages);
}

int th_samples_add_to(json_t *result, const char *name, const struct th_samples *samples,
                      uint64_t dropped) {
    th_result_set_model(result, &samples->layout->geometry);
    json_t *times = json_array(), *counts = json_object(), *metrics = json_object();
    for (size_t i = 0; has_sample(samples, i); i++)
        json_array_append_new(
            times, th_json_number(tallyho_clock_ticks_to_ns(th_samples_row(samples, i)[0])));
    for (size_t i = 0; i < samples->layout->event_count && samples->count > 0; i++)
        th_json_set(counts, samples->layout->formulas[i].name, count_column(samples, i));
    for (const struct th_metric *metric = th_metrics; metric->name; metric++)
        add_metric_column(metrics, samples, metric);
    json_t *series = json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "name", th_json_text(name),
                               "dropped", th_json_number(dropped), "start_unix_ns",
                               th_json_number(th_calendar_ns(samples->start_ticks)), "time_ns",
                               times, "counts", counts, "metrics", metrics);
    return th_json_append(result, "series", series) ? 0 : FAIL_MEMORY();
}
