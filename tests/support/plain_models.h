/* The plainest models of the caches and the predictor that the manual describes, as oracles. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum plain_use { READ, WRITE, FETCH, EVICT };
enum { L1D, L1I, L2, LLC, TLB, LEVELS };

extern struct plain_counts {
    uint64_t misses[LEVELS][3], l2_accesses[3]; /* by use */
    uint64_t straddles, conditional_misses, indirect_misses;
} plain;

/* Starts again with random shapes, and writes them as `--cache-model` takes them. */
void plain_choose_geometry(uint64_t *seed, char *text, size_t size);

/* Empties the models but keeps the counts, as for another thread. */
void plain_empty(void);

void plain_touch(uint64_t address, uint64_t bytes, enum plain_use use);
void plain_conditional(uint64_t pc, bool is_taken);
void plain_indirect(uint64_t pc, uint64_t target);
