/* Joins the regions of two runs of one command: the times of a native run, and the counts of a
 * translated one. */
#pragma once

#include "regions/snapshot.h"

/* Whether the program asked its regions to count an event that only translation could. */
bool th_counted_run_is_wanted(const struct th_snapshot *timed);

/* The time in those regions of `timed` that did other work in `counted`. It reorders both. */
uint64_t th_counted_run_unlike_ticks(struct th_snapshot *timed, struct th_snapshot *counted);

/* Adds the parts of `counted` to `timed`, as ones that give only counts. `counted` is changed, and
 * must outlast `timed`. A region that did other work in the two runs gets no counts. */
void th_counted_run_join(struct th_snapshot *timed, struct th_snapshot *counted);
