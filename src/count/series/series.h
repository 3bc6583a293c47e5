/* Differences of words over successive stretches of time. */
#pragma once

#include "count/counters.h"

#include <tallyho.h>

struct th_samples {
    const struct th_layout *layout;
    uint64_t start_ticks;
    size_t count;
    uint64_t *rows; /* for each: when it ended, in ticks since the start, and then its words */
    bool withholds; /* what is in doubt, as `stat` does; a series has the best estimate */
};

static inline size_t th_samples_row_words(const struct th_layout *layout) {
    return 1 + (size_t)layout->word_count;
}

static inline uint64_t *th_samples_row(const struct th_samples *samples, size_t index) {
    return samples->rows + index * th_samples_row_words(samples->layout);
}

struct th_count th_samples_count(const struct th_samples *samples, size_t index, size_t event);

struct tallyho_series {
    tallyho_counters *counters;
    struct th_samples samples; /* with a layout of its own, so that it outlives the set */
    size_t capacity, buffer_bytes;
    uint64_t dropped;
    char *name;
    struct th_counters_mark mark;
    uint64_t last[]; /* the set's progress when the current sample began */
};
