#include "why/causes.h"

#include "report/cell_text.h"
#include "result/result.h"

#include <string.h>

enum { FEWEST_SAMPLES = 25 };

/* A neighbour on the same core, or a change of clock rate, moves native cycles by up to this. */
#define CLOSE_RATIO (2.0 / 3)

const char *th_cause_event(enum th_cause cause) {
    static const char *const events[CAUSES] = {
        "cycles-work",    "cycles-dependency", "cycles-units",  "cycles-divider",
        "cycles-l2",      "cycles-llc",        "cycles-memory", "cycles-tlb",
        "cycles-sharing", "cycles-branch",     "cycles-fetch"};
    return events[cause];
}

const char *th_cause_name(enum th_cause cause) {
    return th_cause_event(cause) + strlen("cycles-");
}

struct th_split th_split_of(struct th_figures counts) {
    struct th_number measured = th_value_in(counts, "cycles");
    struct th_split split = {.measured = th_real_of(measured),
                             .is_modelled = th_is_known(th_value_in(counts, "cycles-modelled")),
                             .is_measured = th_is_known(measured)};
    for (enum th_cause cause = 0; split.is_modelled && cause < CAUSES; cause++)
        split.modelled += split.of[cause] = th_real_in(counts, th_cause_event(cause));
    return split;
}

void th_split_add(struct th_split *sum, const struct th_split *part) {
    for (enum th_cause cause = 0; cause < CAUSES; cause++)
        sum->of[cause] += part->of[cause];
    sum->modelled += part->modelled;
    sum->measured += part->measured;
    sum->is_modelled |= part->is_modelled;
    sum->is_measured |= part->is_measured;
}

void th_split_order(const struct th_split *split, enum th_cause order[CAUSES]) {
    for (enum th_cause cause = 0; cause < CAUSES; cause++) {
        size_t at = cause;
        for (; at > 0 && split->of[order[at - 1]] < split->of[cause]; at--)
            order[at] = order[at - 1];
        order[at] = cause;
    }
}

const char *th_split_verdict(const struct th_split *split) {
    enum th_cause order[CAUSES];
    th_split_order(split, order);
    if (split->is_modelled && 2 * split->modelled < split->measured)
        return "unexplained";
    return split->modelled > 0 ? th_cause_name(order[0]) : NULL;
}

bool th_is_well_sampled(double cycles, const struct th_why *why) {
    double period = th_real_of(why->cycles_per_sample);
    return period > 0 && cycles >= FEWEST_SAMPLES * period;
}

enum th_fit th_split_fit(const struct th_split *split, const struct th_why *why) {
    if (!split->is_modelled || !split->is_measured ||
        !th_is_well_sampled(MAX(split->measured, split->modelled), why))
        return FIT_UNCHECKED;
    if (split->modelled < CLOSE_RATIO * split->measured)
        return 2 * split->modelled < split->measured ? FIT_FAR_UNDER : FIT_UNDER;
    if (split->measured < CLOSE_RATIO * split->modelled)
        return 2 * split->measured < split->modelled ? FIT_FAR_OVER : FIT_OVER;
    return FIT_CLOSE;
}

bool th_is_mostly_system_calls(struct th_figures counts) {
    enum { CYCLES_PER_CALL = 1000 };
    return CYCLES_PER_CALL * th_real_in(counts, "syscalls") > th_real_in(counts, "cycles");
}

double th_split_weight(const struct th_split *split, const struct th_result *result) {
    bool is_sampled = th_is_well_sampled(th_real_in(result->counts, "cycles"), result->why);
    return is_sampled || !split->is_modelled ? split->measured : split->modelled;
}

static int by_falling_weight(const void *a, const void *b, void *context) {
    const double *weights = context;
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (weights[second] > weights[first]) - (weights[second] < weights[first])
               ?: th_compare(first, second);
}

uint32_t *th_functions_by_weight(struct th_arena *arena, const struct th_result *result) {
    uint32_t count = result->profile->functions.count;
    uint32_t *order = th_arena_take(arena, (count + (size_t)1) * sizeof *order);
    double *weights = th_arena_take(arena, (count + (size_t)1) * sizeof *weights);
    if (!order || !weights)
        return NULL;
    for (uint32_t i = 0; i < count; i++) {
        struct th_split split = th_split_of(result->profile->functions.at[i].counts);
        weights[order[i] = i] = th_split_weight(&split, result);
    }
    qsort_r(order, count, sizeof *order, by_falling_weight, weights);
    return order;
}

const char *th_rounded(struct th_arena *arena, double amount, const char *unit) {
    struct th_amount text = th_amount_of(th_number(roundl(amount)), unit, true);
    return th_format(arena, "%s%s%s", text.digits, *text.unit ? " " : "", text.unit);
}
