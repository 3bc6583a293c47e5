/* What the life of a set means for overflow handlers and profiles. All are called on the thread
 * that made the PAPI call, with no lock held. */
#pragma once

#include "set.h"

/* In PAPI_start(), just before the counters start. A failure, already reported, ends the call. */
int th_papi_overflow_start(struct th_papi_set *set);

/* In PAPI_stop(), just after the counters' last read, and when a start fails after the above. */
void th_papi_overflow_stop(struct th_papi_set *set);

/* In PAPI_reset() and PAPI_accum() of a running set. */
void th_papi_overflow_reset(struct th_papi_set *set);

/* The event at `place` is about to leave a stopped set, and those after it to move down. */
void th_papi_overflow_remove(struct th_papi_set *set, int place);

/* Frees `overflows`. At PAPI_shutdown() the set may still be running, and on another thread. */
void th_papi_overflow_cleanup(struct th_papi_set *set);

/* PAPI_OVERFLOWING and PAPI_PROFILING, as they apply. */
int th_papi_overflow_state(const struct th_papi_set *set);
