/* Finds the counters that an event needs on this machine, and makes sure that they work. */
#pragma once

#include "count/sources/layout.h"
#include "count/sources/perf/counter.h"

struct th_encoding {
    size_t count;
    struct th_perf_counter counters[MAX_TERMS];
    int32_t weights[MAX_TERMS];
    const char *note; /* how the count departs from the event's definition, or NULL */
    bool is_unproven; /* its trial counted nothing, but may just not have caused the event */
};

/* Both fail with the cause and the remedy. */
int th_encode_hardware(const struct th_event *event, struct th_encoding *encoding);
int th_encode_software(const struct th_event *event, struct th_encoding *encoding);

/* As th_encode_hardware(), but with the nearest event that PEBS can sample, where a core has one.
 */
int th_encode_for_pebs(const struct th_event *event, struct th_encoding *encoding);
