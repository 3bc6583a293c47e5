/* One value over the ranks: how a number varies, and what they all agree on. */
#pragma once

#include "base/text.h"
#include "result/types.h"

/* Start it at zero. A long double holds any count exactly. */
struct th_spread_sum {
    long double sum, min, max;
    uint32_t count, min_rank, max_rank;
};

void th_spread_add(struct th_spread_sum *sum, long double value, uint32_t rank);

/* Over `ranks` ranks, of which those that were not added had 0. */
struct th_spread th_spread_over(const struct th_spread_sum *sum, uint32_t ranks);

/* The same in the arena, or NULL without memory. */
struct th_spread *th_spread_new(struct th_arena *arena, const struct th_spread_sum *sum,
                                uint32_t ranks);

/* Leaves `*common` absent once a rank's own value differs from it. */
static inline void th_keep_common_text(const char **common, const char *own) {
    if (!th_same_text(*common, own))
        *common = NULL;
}
