/* One counter, as the kernel is asked for it. */
#pragma once

#include "count/events/event.h"
#include "count/sources/perf/kernel.h"
#include "machine/cpu.h"

enum { MAX_GROUP = 16 };

struct th_perf_counter {
    struct th_perf_code code;
    unsigned modes;
    const struct th_pmu *pmu; /* NULL unless it is a core's */
};

/* What read(2) gives for a group that was opened with th_perf_attributes(). */
struct th_group_reading {
    uint64_t count, enabled_ns, running_ns;
    struct {
        uint64_t value, id;
    } each[MAX_GROUP];
};

struct perf_event_attr th_perf_attributes(const struct th_perf_counter *counter);

bool th_perf_same_counter(const struct th_perf_counter *a, const struct th_perf_counter *b);

/* The CPUs of this PMU on which the calling thread may run. Returns whether there are any. */
bool th_pmu_allowed_cpus(const struct th_pmu *pmu, cpu_set_t *cpus);
