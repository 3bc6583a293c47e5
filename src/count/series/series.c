#include "count/series/series.h"

#include "base/error.h"
#include "base/uncounted.h"
#include "count/events/count.h"
#include "machine/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tallyho.h>

/* ---- Samples ---- */

struct th_count th_samples_count(const struct th_samples *samples, size_t index, size_t event) {
    struct th_count count =
        th_layout_count(samples->layout, event, th_samples_row(samples, index) + 1);
    th_counts_withhold(&count, samples->withholds);
    return count;
}

/* ---- The public calls ---- */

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
    if (status < 0) {
        tallyho_series_close(series);
        return status;
    }
    series->mark.words = series->last;
    th_counters_mark_add(counters, &series->mark);
    *result = series;
    return 0;
}

UNCOUNTED void tallyho_series_close(tallyho_series *series) {
    if (!series)
        return;
    th_counters_mark_remove(&series->mark);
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
    th_words_since(samples->layout, row + 1, series->counters->progress, series->last);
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
