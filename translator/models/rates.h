/* What a thread's blocks cost in the model of the core. Only windows.c needs this. */
#pragma once

#include "models/windows.h"

enum { CHUNK_BLOCKS = 64 }; /* whose costs fit in 32 bits */

static inline struct block_rate *rate_of(const struct windows *windows, uint32_t number) {
    return (struct block_rate *)windows->rates.start + number;
}

/* A block's modelled costs since the last settling. Unless they are wanted for each step, the block
 * stands as one. */
struct account {
    const struct logged_block *block;
    uint32_t runs; /* 0 if the costs say nothing of other runs */
    uint32_t step_count;
    uint64_t sums[][LANES];
};

/* A new one, and the one for the block's typical runs. They last until the next is made. NULL
 * without memory. */
struct account *account_new(struct windows *windows, const struct logged_block *block);
struct account *account_of(struct windows *windows, const struct logged_block *block);

/* The whole events in a cost. Fractions are carried on, so that the steps add up to the totals. */
uint64_t costs_carry(struct windows *windows, size_t lane, uint64_t cost);
