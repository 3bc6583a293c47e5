/* Short runs on the calling thread. That a counter opens proves nothing: under a hypervisor it may
 * count 0 for ever, and a group may never get on the PMU. */
#pragma once

#include "count/sources/perf/counter.h"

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

/* Whether the PMU accepts, and counts 0 for, an event that every real one has. */
bool th_trial_pmu_lies(const struct th_pmu *pmu);
