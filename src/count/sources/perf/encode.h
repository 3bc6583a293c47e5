/* Turns events into counters that are known to work. */
#pragma once

#include "count/sources/layout.h"
#include "count/sources/perf/counter.h"

/* ---- Trials ----
 * Short runs on the calling thread. That a counter opens proves nothing: under a hypervisor it may
 * count 0 for ever, and a group may never get on the PMU. */

enum th_trial {
    TRIAL_COUNTED,
    TRIAL_ZERO,
    TRIAL_NOT_SCHEDULED,
    TRIAL_NOT_MADE, /* this thread may not run on the PMU's cores */
};

/* Returns an enum th_trial, or -errno if the counter does not open. Verdicts are remembered. */
int th_trial_counter(const struct th_perf_counter *counter);

/* Whether these counters, all of one PMU, can count at the same time. */
bool th_trial_group(const struct th_perf_counter *counters, size_t count);

/* ---- Encoding ----
 * Finds the counters that an event needs on this machine, and makes sure that they work. */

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
