#include "count/sources/perf/counter.h"

#include <string.h>

enum { PMU_TYPE_SHIFT = 32 };

struct perf_event_attr th_perf_attributes(const struct th_perf_counter *counter) {
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = counter->code.type,
        .config = counter->code.config[0],
        .config1 = counter->code.config[1],
        .config2 = counter->code.config[2],
        .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED |
                       PERF_FORMAT_TOTAL_TIME_RUNNING,
        .exclude_user = !(counter->modes & MODE_USER),
        .exclude_kernel = !(counter->modes & MODE_KERNEL),
        .exclude_hv = !(counter->modes & MODE_KERNEL),
        .exclude_guest = counter->pmu != NULL, /* Apple's cores insist */
    };
    /* A hybrid CPU must be told which PMU is meant. Older kernels refuse to be told otherwise. */
    if (counter->pmu && th_pmus()->count > 1) {
        if (attributes.type == PERF_TYPE_HARDWARE || attributes.type == PERF_TYPE_HW_CACHE)
            attributes.config |= (uint64_t)counter->pmu->type << PMU_TYPE_SHIFT;
        else
            attributes.type = counter->pmu->type;
    }
    return attributes;
}

bool th_perf_same_counter(const struct th_perf_counter *a, const struct th_perf_counter *b) {
    return a->code.type == b->code.type && a->modes == b->modes && a->pmu == b->pmu &&
           memcmp(a->code.config, b->code.config, sizeof a->code.config) == 0;
}

bool th_pmu_allowed_cpus(const struct th_pmu *pmu, cpu_set_t *cpus) {
    if (sched_getaffinity(0, sizeof *cpus, cpus) != 0)
        *cpus = pmu->cpus;
    CPU_AND(cpus, cpus, &pmu->cpus);
    return CPU_COUNT(cpus) > 0;
}
