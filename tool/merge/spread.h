/* How one number varies over the ranks. */
#pragma once

#include "base/common.h"

#include <jansson.h>

/* Start it at zero. A long double holds any count exactly. */
struct th_rank_sums {
    long double sum, min, max;
    uint32_t count, min_rank, max_rank;
};

void th_spread_add(struct th_rank_sums *spread, long double value, uint32_t rank);

/* Over `ranks` ranks, of which those that were not added had 0. */
json_t *th_spread_json(const struct th_rank_sums *spread, uint32_t ranks);
