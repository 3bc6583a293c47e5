/* Adds up parts of regions, which may be from threads that count different events. */
#pragma once

#include "regions/snapshot.h"

/* ---- Lists of parts ---- */

/* For th_parts_sort(). Parts of one name keep the order in which they were copied. */
int th_parts_by_name(const void *a, const void *b);
void th_parts_sort(struct th_parts parts, int (*compare)(const void *, const void *));

/* Takes the first part off the list, with those after it that go with it. */
bool th_parts_share_name(const struct th_part *a, const struct th_part *b);
struct th_parts th_parts_take(struct th_parts *rest,
                              bool (*goes_with)(const struct th_part *, const struct th_part *));

/* The region that they all ran in, or NULL. */
const char *th_parts_parent(struct th_parts parts);

/* Whether their exclusive sides are the same as their inclusive ones. */
bool th_parts_hold_nothing(struct th_parts parts);

/* ---- Counts ----
 * These add up the inclusive sides of `parts`, or else the exclusive ones. */

uint64_t th_parts_ticks(struct th_parts parts, bool is_inclusive);
struct th_declared th_parts_declared(struct th_parts parts, bool is_inclusive);

/* Time in two units, and two kinds of declared work, beside the events. */
enum { MAX_REGION_COUNTS = MAX_EVENTS + 4 };

struct th_region_counts {
    size_t count;
    struct th_count counts[MAX_REGION_COUNTS]; /* the first is wall-time */
    struct th_declared declared;
    uint64_t translated_flops[PRECISION_WORDS];
};

void th_figures_sum(struct th_region_counts *figures, struct th_parts parts, bool is_inclusive);

/* ---- The durations of finished calls, in ticks ---- */

struct th_durations {
    uint64_t calls, shortest, longest;
    unsigned low, end; /* only these buckets are set, and the outer ones have calls */
    uint64_t buckets[BUCKET_COUNT];
};

void th_durations_sum(struct th_durations *sum, struct th_parts parts);

/* The ticks within which that share of the calls ran. */
uint64_t th_durations_percentile(const struct th_durations *sum, unsigned percent);

enum { MOST_CALL_BINS = 20 };

/* Each bin is the same number of buckets, so the scale is logarithmic. The outer edges are the
 * shortest and the longest call. */
struct th_call_bins {
    size_t count;
    uint64_t edge_ticks[MOST_CALL_BINS + 1], calls[MOST_CALL_BINS];
};

struct th_call_bins th_durations_bins(const struct th_durations *sum);
