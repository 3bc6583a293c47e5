/* Putting an exact profile's counts, calls, threads and instruction mix into the result. */
#pragma once

#include "profile/tally.h"
#include "result/types.h"

/* The profile has the tally's rows already, in the order of their ranks. If it has no addresses, it
 * gets no list of calls either. */
int th_counts_add(struct th_arena *arena, struct th_profile *profile, const struct th_tally *tally,
                  const struct th_exact_profile *exact);
