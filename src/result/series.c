#include "result/series.h"

#include "machine/clock.h"
#include "result/result.h"

/* Room for a number for each sample. There may be millions, so it is taken in one piece. */
static bool make_room(struct th_arena *arena, struct th_numbers *numbers,
                      const struct th_samples *samples) {
    if (!TH_RESERVE(arena, *numbers, samples->count))
        return false;
    numbers->count = (uint32_t)samples->count;
    return true;
}

/* A column is described like a figure, with a list in place of the value. */
static struct th_series_column column_like(struct th_figure figure) {
    return (struct th_series_column){figure.name,
                                     figure.unit,
                                     figure.reason,
                                     figure.note,
                                     .under_translation = figure.under_translation,
                                     .source = figure.source};
}

static struct th_series_column count_column(struct th_arena *arena,
                                            const struct th_samples *samples, size_t event) {
    struct th_sum sum = {0};
    struct th_count missing = {0};
    for (size_t i = 0; i < samples->count; i++) {
        struct th_count count = th_samples_count(samples, i, event);
        if (count.origin == ORIGIN_UNAVAILABLE && !count.enabled_ns)
            missing = count;
        else
            th_sum_add(&sum, &count);
    }
    struct th_count whole = sum.count.name ? th_sum_result(&sum) : missing;
    struct th_figure figure = th_figure_of_count(arena, &whole);
    struct th_series_column column = column_like(figure);
    column.coverage = figure.coverage;
    if (!make_room(arena, &column.values, samples) ||
        (th_is_present(column.coverage) && !make_room(arena, &column.coverages, samples)))
        return column;
    for (size_t i = 0; i < samples->count; i++) {
        struct th_count count = th_samples_count(samples, i, event);
        column.values.at[i] =
            count.origin == ORIGIN_UNAVAILABLE ? NULL_NUMBER : th_whole(count.value);
        if (column.coverages.at)
            column.coverages.at[i] = th_real(th_count_coverage(&count));
    }
    return column;
}

static size_t counts_of(const struct th_samples *samples, size_t index, struct th_count *counts) {
    for (size_t event = 0; event < samples->layout->event_count; event++)
        counts[event] = th_samples_count(samples, index, event);
    return samples->layout->event_count;
}

/* It has no name if no sample gives the metric. */
static struct th_series_column metric_column(struct th_arena *arena,
                                             const struct th_samples *samples,
                                             const struct th_metric *metric) {
    struct th_series_column column = {0};
    struct th_numbers values = {0}, coverages = {0};
    struct th_count counts[MAX_EVENTS];
    if (!th_metric_applies(metric, counts, counts_of(samples, 0, counts)) ||
        !make_room(arena, &values, samples) || !make_room(arena, &coverages, samples))
        return column;
    bool is_scaled = false;
    for (size_t i = 0; i < samples->count; i++) {
        struct th_ratio ratio;
        bool is_known = (samples->withholds ? th_metric_evaluate : th_metric_estimate)(
            metric, counts, counts_of(samples, i, counts), &ratio);
        values.at[i] = is_known ? th_real(ratio.value) : NULL_NUMBER;
        coverages.at[i] = th_real(is_known ? ratio.coverage : 0);
        is_scaled |= is_known && ratio.coverage < 1;
        if (is_known && !column.name)
            column = column_like(th_figure_of_ratio(metric, &ratio));
    }
    column.values = values;
    if (is_scaled)
        column.coverages = coverages;
    return column;
}

struct th_series th_series_of(struct th_arena *arena, const char *name,
                              const struct th_samples *samples, uint64_t dropped) {
    struct th_series series = {th_text(arena, name), th_whole(th_calendar_ns(samples->start_ticks)),
                               .dropped = th_whole(dropped)};
    if (!make_room(arena, &series.time_ns, samples) || !TH_RESERVE(arena, series.counts, 0) ||
        !TH_RESERVE(arena, series.metrics, 0) || samples->count == 0)
        return series;
    for (size_t i = 0; i < samples->count; i++)
        series.time_ns.at[i] = th_whole(tallyho_clock_ticks_to_ns(th_samples_row(samples, i)[0]));
    for (size_t event = 0; event < samples->layout->event_count; event++)
        TH_APPEND(arena, series.counts, count_column(arena, samples, event));
    for (const struct th_metric *metric = th_metrics; metric->name; metric++) {
        struct th_series_column column = metric_column(arena, samples, metric);
        if (column.name)
            TH_APPEND(arena, series.metrics, column);
    }
    return series;
}

void th_result_add_series(struct th_result *result, const char *name,
                          const struct th_samples *samples, uint64_t dropped) {
    th_result_set_model(result, &samples->layout->geometry);
    TH_APPEND(&result->arena, result->series, th_series_of(&result->arena, name, samples, dropped));
}
