#include "count/series/series.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/uncounted.h"
#include "count/counters.h"
#include "count/events/count.h"
#include "machine/clock.h"
#include "report/legacy_tables.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tallyho.h>

/* ---- Samples ---- */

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
    th_document_set_model(result, &samples->layout->geometry);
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

/* ---- The public calls ---- */

struct tallyho_series {
    tallyho_counters *counters;
    struct th_samples samples; /* with a layout of its own, so that it outlives the set */
    size_t capacity, buffer_bytes;
    uint64_t dropped;
    char *name;
    uint64_t last[]; /* the set's progress when the current sample began */
};

/* The pages are brought in now, so that the measured loop takes no faults for them. */
static int allocate(tallyho_series *series, const char *name, const struct th_layout *layout) {
    size_t layout_bytes = th_layout_size(layout->event_count);
    struct th_layout *copy = malloc(layout_bytes);
    series->samples.layout = copy;
    series->name = strdup(name);
    if (!copy || !series->name)
        return FAIL_MEMORY();
    memcpy(copy, layout, layout_bytes);

    void *rows = MAP_FAILED;
    if (!__builtin_mul_overflow(series->capacity, th_samples_row_words(layout) * sizeof(uint64_t),
                                &series->buffer_bytes))
        rows = mmap(NULL, series->buffer_bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (rows == MAP_FAILED)
        return FAIL(ENOMEM, "not enough memory for a series of %zu samples", series->capacity);
    series->samples.rows = rows;
    return 0;
}

UNCOUNTED int tallyho_series_open(tallyho_series **result, const char *name,
                                  tallyho_counters *counters, size_t capacity) {
    if (result)
        *result = NULL;
    if (!result || !name || !counters || capacity == 0)
        return FAIL(EINVAL, "a series needs a name, a set of counters and a capacity above 0");
    const struct th_layout *layout = counters->meter.layout;
    tallyho_series *series = calloc(1, sizeof *series + layout->word_count * sizeof(uint64_t));
    if (!series)
        return FAIL_MEMORY();
    series->counters = counters;
    series->capacity = capacity;
    int status = allocate(series, name, layout);
    series->samples.start_ticks = tallyho_clock_ticks();
    status = status ?: tallyho_series_skip(series);
    if (status < 0)
        tallyho_series_close(series);
    else
        *result = series;
    return status;
}

UNCOUNTED void tallyho_series_close(tallyho_series *series) {
    if (!series)
        return;
    if (series->samples.rows)
        munmap(series->samples.rows, series->buffer_bytes);
    free((void *)series->samples.layout);
    free(series->name);
    free(series);
}

static int fail_null(void) {
    return FAIL(EINVAL, "the series is NULL");
}

static void begin_sample(tallyho_series *series) {
    memcpy(series->last, series->counters->progress,
           series->samples.layout->word_count * sizeof *series->last);
}

UNCOUNTED int tallyho_series_skip(tallyho_series *series) {
    int status = series ? th_counters_update(series->counters) : fail_null();
    if (status == 0)
        begin_sample(series);
    return status;
}

UNCOUNTED int tallyho_series_sample(tallyho_series *series) {
    int status = series ? th_counters_update(series->counters) : fail_null();
    if (status < 0)
        return status;
    struct th_samples *samples = &series->samples;
    if (samples->count == series->capacity) {
        series->dropped++;
        return FAIL(ENOSPC, "the series is full; open it with a larger capacity");
    }
    uint64_t *row = th_samples_row(samples, samples->count++);
    row[0] = tallyho_clock_ticks() - samples->start_ticks;
    th_words_subtract(samples->layout, row + 1, series->counters->progress, series->last);
    begin_sample(series);
    return 0;
}

UNCOUNTED size_t tallyho_series_length(const tallyho_series *series) {
    return series ? series->samples.count : 0;
}

UNCOUNTED int tallyho_series_get(const tallyho_series *series, size_t index, uint64_t *values) {
    if (index >= tallyho_series_length(series))
        return FAIL(ERANGE, "there is no sample number %zu in a series of %zu", index,
                    tallyho_series_length(series));
    if (!values)
        return FAIL(EINVAL, "the array for the sample's values is NULL");
    th_layout_values(series->samples.layout, th_samples_row(&series->samples, index) + 1, values);
    return 0;
}

static int fill(json_t *result, const tallyho_series *series) {
    if (!series)
        return fail_null();
    return th_samples_add_to(result, series->name, &series->samples, series->dropped);
}

UNCOUNTED int tallyho_series_write(const tallyho_series *series, FILE *stream,
                                   tallyho_format format) {
    th_shortage_forget();
    json_auto_t *result = th_document_of_this_process();
    return fill(result, series) ?: th_document_write(result, stream, format);
}

UNCOUNTED int tallyho_series_save(const tallyho_series *series, const char *path) {
    th_shortage_forget();
    json_auto_t *result = th_document_of_this_process();
    return fill(result, series) ?: th_document_save(result, path, TALLYHO_FORMAT_JSON);
}
