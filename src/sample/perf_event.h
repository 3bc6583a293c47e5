/* How perf_event is to sample an event on this machine: with which counters, how often, and how
 * precisely. */
#pragma once

#include "count/sources/perf/counter.h"
#include "sample/facts.h"
#include "sample/request.h"

struct th_sampled_counter {
    struct th_perf_counter counter;
    unsigned precise_ip; /* 0 for plain samples */
};

struct th_sampled_event {
    size_t count; /* one for each kind of core, or else just one */
    struct th_sampled_counter each[MAX_PMUS];
    uint64_t period;      /* in what the kernel counts */
    double cycles_per_ns; /* when CPU time stands in for cycles, else 0 */
    bool is_timer;
    /* It was asked to leave the kernel out. A timer and IBS drop those samples, but count on. */
    bool counts_kernel_too;
    bool is_all_in_kernel;   /* as a context switch is, so only the way there is of interest */
    bool has_data_addresses; /* otherwise that field of a sample means nothing */
    bool counts_lost;        /* a reading has `lost`, as it does since Linux 6.0 */
};

/* Checks the request, and fills in the facts but for `has_stacks` and `has_plain_track`. Fails with
 * the cause and the remedy. */
int th_sampled_event_plan(struct th_sampled_event *event, const struct th_sampling_request *request,
                          struct th_profile_facts *facts);

/* Whether a PMU here can sample cycles. */
bool th_pmu_samples_cycles(void);

/* Whether it can sample the event precisely, with data addresses if the request needs them. */
bool th_pmu_samples_precisely(const struct th_sampling_request *request);

/* For counter number `index`. It starts off disabled, and gives the structs below. */
struct perf_event_attr th_sampled_attributes(const struct th_sampled_event *event, size_t index);

/* Returns a descriptor, or fails with the cause and the remedy. `task` is 0 for the calling thread,
 * and `cpu` is -1 for any. */
int th_sampled_open(struct perf_event_attr *attributes, pid_t task, int cpu);

/* PERF_RECORD_SAMPLE */
struct th_sample_record {
    struct perf_event_header header;
    uint64_t address;
    uint32_t pid, tid;
    uint64_t time_ns, data_address;
    uint64_t more[]; /* what the caller has added to sample_type */
};

/* PERF_RECORD_LOST. It comes only once there is room again, and something more to write. */
struct th_lost_record {
    struct perf_event_header header;
    uint64_t id, lost;
};

/* What read(2) gives. */
struct th_sampled_reading {
    uint64_t value, enabled_ns, running_ns, lost;
};
