/* Code whose counts are known, for trying a counter before trusting it. */
#pragma once

#include <stdint.h>

/* What one turn of th_known_loop() does, on either architecture. The figures differ, so that a
 * counter of the wrong event shows. */
enum {
    LOOP_INSTRUCTIONS = 13,
    LOOP_BRANCHES = 3,
    LOOP_BRANCHES_CONDITIONAL = 2,
    LOOP_BRANCHES_TAKEN = 1,
    LOOP_LOADS = 4,
    LOOP_STORES = 2,
    LOOP_FLOPS_SINGLE = 1,
    LOOP_FLOPS_DOUBLE = 2,
};

/* `turns` must not be 0. */
void th_known_loop(uint64_t turns);

/* Causes some of nearly every event in a few microseconds: the loop's, and also misses of the
 * caches and the branch predictor, and the stalls that follow them. */
void th_provoke_events(void);
