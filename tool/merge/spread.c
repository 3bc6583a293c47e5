#include "merge/spread.h"

/* The lower rank wins a tie, so that the order of the files does not matter. */
void th_spread_add(struct th_spread_sum *sum, long double value, uint32_t rank) {
    if (!sum->count || value < sum->min || (value <= sum->min && rank < sum->min_rank)) {
        sum->min = value;
        sum->min_rank = rank;
    }
    if (!sum->count || value > sum->max || (value >= sum->max && rank < sum->max_rank)) {
        sum->max = value;
        sum->max_rank = rank;
    }
    sum->sum += value;
    sum->count++;
}

struct th_spread th_spread_over(const struct th_spread_sum *sum, uint32_t ranks) {
    bool has_all = sum->count >= ranks;
    long double mean = sum->sum / MAX(ranks, 1);
    return (struct th_spread){.sum = th_number(sum->sum),
                              .min = th_number(has_all ? sum->min : 0),
                              .mean = th_number(mean),
                              .max = th_number(sum->max),
                              .min_rank = has_all ? th_whole(sum->min_rank) : NO_NUMBER,
                              .max_rank = th_whole(sum->max_rank),
                              .imbalance =
                                  th_real(mean > 0 ? (double)MAX(sum->max / mean - 1, 0) : 0)};
}

struct th_spread *th_spread_new(struct th_arena *arena, const struct th_spread_sum *sum,
                                uint32_t ranks) {
    struct th_spread *spread = th_arena_take(arena, sizeof *spread);
    if (spread)
        *spread = th_spread_over(sum, ranks);
    return spread;
}
