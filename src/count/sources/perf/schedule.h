/* Shares counters out among groups, each of which fits on its PMU. The kernel takes turns among
 * the groups when they do not all fit at once. */
#pragma once

#include "count/sources/perf/encode.h"

/* Its words are its two of time, and then one for each counter. */
struct th_perf_group {
    size_t count;
    struct th_perf_counter counters[MAX_GROUP];
    size_t first_word; /* set by th_schedule_finish() */
};

/* Start it at zero, and free `groups`. */
struct th_schedule {
    struct th_perf_group *groups;
    size_t count;
};

/* Finds room for an event's counters, together if they fit. Those already there are shared. */
int th_schedule_add(struct th_schedule *schedule, const struct th_encoding *encoding);

/* Gives the groups their words, at the end of the layout. */
void th_schedule_finish(struct th_schedule *schedule, struct th_layout *layout);

/* Fills in the terms of an event that was added. */
void th_schedule_terms(const struct th_schedule *schedule, const struct th_encoding *encoding,
                       struct th_formula *formula);
