/* Time and its costs, in the model of the core. */
#pragma once

#include "core/support.h"

/* --- Costs ------------------------------------------------------------------------------------ */

/* A *lane* is one of the core's events, less the first. Costs are in 1024ths of an event. The last
 * lane is spare, and has none. */
enum { LANES = 16, FRACTION_BITS = 10, ONE = 1 << FRACTION_BITS };
#define LANE(event) ((unsigned)(event)-TR_CYCLES_WORK)
_Static_assert(LANE(TR_SCALED_BLOCKS) == LANES - 1, "the core's events fill the lanes");

typedef uint32_t quarter __attribute__((vector_size(16), may_alias));

union costs {
    uint32_t of[LANES];
    quarter quarters[LANES / 4];
};

/* Where an instruction's costs go: to its own sums, and to its thread's. */
struct payer {
    uint64_t *sums;
    union costs *total;
};

INLINE void pay(struct payer payer, unsigned lane, uint64_t cost) {
    payer.sums[lane] += cost;
    payer.total->of[lane] += (uint32_t)cost;
}

/* --- Moments ---------------------------------------------------------------------------------- */

/* A moment is a time, and in its low bits the *blame*: the longest wait on the way to that time,
 * and its lane. So the later of two moments brings its blame along, and an addition that waits for
 * a missing load is not taken for a chain of additions. */
typedef uint64_t moment;

enum { BLAME_BITS = 20, WAIT_SHIFT = 22 };
#define CYCLE ((moment)ONE << BLAME_BITS)
#define BLAME_MASK ((UINT64_C(1) << BLAME_BITS) - 1)

INLINE moment time_of(moment value) {
    return value & ~BLAME_MASK;
}

INLINE unsigned blamed_lane(moment value) {
    return value % LANES;
}

/* To a sixteenth of a cycle. */
INLINE moment blamed_wait(moment value) {
    return (value & BLAME_MASK & -(moment)LANES) << WAIT_SHIFT;
}

INLINE moment blame(moment time, unsigned lane, moment wait) {
    return time_of(time) | (MIN(wait >> WAIT_SHIFT, BLAME_MASK) & -(moment)LANES) | lane;
}

INLINE moment later(moment a, moment b) {
    return a > b ? a : b;
}

/* A wait that others have hidden is blamed for no more than this, by what follows from it. */
#define LASTING_WAIT (32 * CYCLE)

/* Holds a moment up until another, if that is later. */
INLINE moment delay(moment value, moment until, unsigned lane) {
    if (time_of(until) <= value)
        return value;
    moment wait = time_of(until) - time_of(value), old = blamed_wait(value);
    if (lane == blamed_lane(value))
        return blame(until, lane, wait + old);
    return wait >= MIN(old, LASTING_WAIT / 2) ? blame(until, lane, wait)
                                              : time_of(until) | (value & BLAME_MASK);
}

INLINE uint64_t cost_of(moment duration) {
    return duration >> BLAME_BITS;
}
