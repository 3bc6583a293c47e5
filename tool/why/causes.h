/* Cycles by cause, as a row of a result of `why` has them, and how far to trust them. */
#pragma once

#include "result/types.h"

/* In the order of their events, from cycles-work on. */
enum th_cause {
    CAUSE_WORK,
    CAUSE_DEPENDENCY,
    CAUSE_UNITS,
    CAUSE_DIVIDER,
    CAUSE_L2,
    CAUSE_LLC,
    CAUSE_MEMORY,
    CAUSE_TLB,
    CAUSE_SHARING,
    CAUSE_BRANCH,
    CAUSE_FETCH,
    CAUSES
};

/* As in "cycles-work", and "work". */
const char *th_cause_event(enum th_cause cause);
const char *th_cause_name(enum th_cause cause);

struct th_split {
    double of[CAUSES], modelled; /* all 0 without a model */
    double measured;
    bool is_modelled, is_measured;
};

/* From the counts of a result, a function or a line. */
struct th_split th_split_of(struct th_figures counts);
void th_split_add(struct th_split *sum, const struct th_split *part);

/* From the largest down. */
void th_split_order(const struct th_split *split, enum th_cause order[CAUSES]);

/* The result's `cause`; or NULL if there is no model, or there are no cycles. */
const char *th_split_verdict(const struct th_split *split);

/* What the measurement says of the model. */
enum th_fit {
    FIT_UNCHECKED, /* there are too few samples, or there is no model */
    FIT_FAR_UNDER, /* the model has under half of the measured cycles */
    FIT_UNDER,
    FIT_CLOSE,
    FIT_OVER,
    FIT_FAR_OVER /* over twice them */
};

enum th_fit th_split_fit(const struct th_split *split, const struct th_why *why);

static inline bool th_fit_is_far(enum th_fit fit) {
    return fit == FIT_FAR_UNDER || fit == FIT_FAR_OVER;
}

/* Whether so many cycles are enough samples to be right to a fifth or so. */
bool th_is_well_sampled(double cycles, const struct th_why *why);

/* Whether the ways into and out of the kernel, which the model lacks, may be most of the row's
 * measured cycles. */
bool th_is_mostly_system_calls(struct th_figures counts);

/* What rows are ranked by: measured cycles, unless the whole run has too few samples. */
double th_split_weight(const struct th_split *split, const struct th_result *result);

/* Indexes of the functions by falling weight, in the arena; or NULL. */
uint32_t *th_functions_by_weight(struct th_arena *arena, const struct th_result *result);

/* As in "12.3 M". It needs the C locale. */
const char *th_rounded(struct th_arena *arena, double amount, const char *unit);
