/* Adds up parts of regions, which may be from threads that count different events. */
#pragma once

#include "regions/snapshot.h"

/* Time in two units, and two kinds of declared work, beside the events. */
enum { MAX_REGION_COUNTS = MAX_EVENTS + 4 };

struct th_region_counts {
    size_t count;
    struct th_count counts[MAX_REGION_COUNTS]; /* the first is wall-time */
    struct th_declared declared;
    uint64_t translated_flops[PRECISION_WORDS];
};

/* The sum of the inclusive sides of `parts`, or of the exclusive ones. */
void th_figures_sum(struct th_region_counts *figures, const struct th_part *parts,
                    size_t part_count, bool is_inclusive);

enum { MOST_CALL_BINS = 20 };

/* The finished calls by length. Each bin is the same number of buckets, so the scale is
 * logarithmic. The outer edges are the shortest and the longest call. */
struct th_call_bins {
    size_t count;
    uint64_t edge_ticks[MOST_CALL_BINS + 1], calls[MOST_CALL_BINS];
};

struct th_call_bins th_figures_bins(const struct th_part *parts, size_t part_count);

/* For each of `percents`, the ticks within which that share of the finished calls ran. */
void th_figures_percentiles(const struct th_part *parts, size_t part_count,
                            const unsigned *percents, uint64_t *ticks, size_t percent_count);
