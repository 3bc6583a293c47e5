/* Counts, and the metrics that are derived from them. */
#pragma once

#include "count/events/event.h"

/* ---- Counts ----
 * A figure, with where it came from. */

/* From the most direct to the least, so that a ratio takes the greater of its two. */
enum th_origin {
    ORIGIN_NONE, /* a plain number, such as of calls, that is no measurement */
    ORIGIN_CLOCK,
    ORIGIN_KERNEL,
    ORIGIN_HARDWARE,
    ORIGIN_TRANSLATED,
    ORIGIN_DECLARED,
    ORIGIN_MODELLED,
    ORIGIN_ESTIMATED,
    ORIGIN_UNAVAILABLE
};

/* The strings belong to whoever made the count. */
struct th_count {
    const char *name;
    const char *note; /* when unavailable, the cause and the remedy; may be "" */
    enum th_origin origin;
    enum th_unit unit;
    bool is_level;             /* a peak, which does not add up */
    bool is_under_translation; /* it includes the translator's own time, faults or misses */
    bool has_own_cost;         /* under translation, the next two fields are known */
    uint64_t own_cost; /* the part of `value` that is tallyho's, and that ratios leave out */
    uint64_t doubt;    /* how far the rest may be from a native run's figure */
    uint64_t value;
    /* For an event that shares the hardware: how long it was wanted, and how long it counted. */
    uint64_t enabled_ns, running_ns;
    bool is_partial; /* it is unavailable, and `value` is of the part that could be translated */
};

/* The names of a result's "source" and "unit" fields. */
const char *th_origin_name(enum th_origin origin);
const char *th_unit_name(enum th_unit unit);

static inline bool th_origin_is_translator(enum th_origin origin) {
    return origin == ORIGIN_TRANSLATED || origin == ORIGIN_MODELLED;
}

/* Whether translating the program changes figures from this origin. */
static inline bool th_origin_feels_translation(enum th_origin origin) {
    return origin < ORIGIN_TRANSLATED || origin == ORIGIN_ESTIMATED;
}

/* How far from a native run's a figure may be, and still be shown. */
#define TOLERANCE 0.15

/* The variable also reaches `blas`, `java`, and a program that translates itself. */
#define NATIVE_REMEDY "`tallyho stat -r 3` or TALLYHO_TRANSLATE=never gives native figures"

/* Makes unavailable those that describe tallyho more than the program. Plain times stay. A set or a
 * series does not call this, since its caller needs the best estimate that there is. */
void th_counts_withhold(struct th_count *counts, size_t total);

/* The share of the time that it was counted. */
double th_count_coverage(const struct th_count *count);

/* value * enabled / running, without overflow. `running` must not be 0. */
uint64_t th_scale(uint64_t value, uint64_t enabled, uint64_t running);

/* Adds up counts of one event. Start it at zero. */
struct th_sum {
    struct th_count count;
    uint64_t counted_ns; /* the enabled time of the parts that had a turn on the hardware */
    bool is_spoilt;
};

void th_sum_add(struct th_sum *sum, const struct th_count *part);

/* Parts that never had a turn are filled in at the rate of the others, which lowers the coverage.
 * Any other unavailable part makes the sum unavailable. */
struct th_count th_sum_result(const struct th_sum *sum);

/* ---- Metrics ----
 * Figures derived from counts. A result has each metric whose events it has. */

/* (numerator[0] + numerator[1]) / denominator * factor */
struct th_metric {
    const char *name; /* NULL ends the table */
    const char *meaning;
    const char *numerator[2];
    const char *denominator;
    double factor;
    const char *unit;
};

extern const struct th_metric th_metrics[];

struct th_ratio {
    double value;
    enum th_origin origin; /* the least direct of its events' */
    double coverage;       /* the lowest of its events' */
    bool is_under_translation;
};

/* Whether all its events are among `counts`, available or not. */
bool th_metric_applies(const struct th_metric *metric, const struct th_count *counts,
                       size_t count_total);

/* A model's stalls are part of its own cycles, not of those that a run took. Nor does a modelled
 * count go with one that includes the translator's own work. */
bool th_metric_mixes_model_and_machine(const struct th_metric *metric,
                                       const struct th_count *counts, size_t count_total);

/* Times count without tallyho's own cost. False for such a mix, when one of its events is absent or
 * unavailable, or when the denominator is 0. */
bool th_metric_estimate(const struct th_metric *metric, const struct th_count *counts,
                        size_t count_total, struct th_ratio *ratio);

/* The same, but false too if it may be further than TOLERANCE from a native run's. */
bool th_metric_evaluate(const struct th_metric *metric, const struct th_count *counts,
                        size_t count_total, struct th_ratio *ratio);
