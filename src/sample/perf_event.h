/* Sampling with perf_event: setting an event up, and reading its ring. */
#pragma once

#include "count/sources/perf/counter.h"
#include "count/sources/perf/kernel.h"
#include "sample/request.h"

/* ---- Events ----
 * How perf_event is to sample an event on this machine: with which counters, how often, and how
 * precisely. */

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

/* The most samples a second that the kernel allows of a time. */
uint64_t th_most_timer_hz(void);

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

/* ---- Rings ----
 * Reads the records that perf_event writes to a ring. All but opening and closing is
 * async-signal-safe, and allocates nothing. */

struct th_ring {
    struct perf_event_mmap_page *page;
    const char *data;
    size_t bytes;
    uint64_t head, tail; /* they only grow; what lies between is ready to be read */
    char *joined;        /* for a record that wraps round the end */
};

/* `bytes` is a power of two, and is raised to a page. Past the limit on locked memory this fails
 * with -ENOBUFS, and a smaller ring may fit. */
int th_ring_open(struct th_ring *ring, int descriptor, size_t bytes);

/* Takes in what the kernel has written since the last call. Returns whether anything is unread. */
bool th_ring_refresh(struct th_ring *ring);

/* The oldest record of those taken in, whole, or NULL. It lasts until th_ring_pop(). */
const struct perf_event_header *th_ring_peek(struct th_ring *ring);

/* Gives the room of the oldest record back to the kernel. There must be one. */
void th_ring_pop(struct th_ring *ring);

/* The 64-bit word at a byte offset in the oldest record, without joining that. */
uint64_t th_ring_word(const struct th_ring *ring, size_t offset);

/* A zeroed one is fine. A forked child lacks the mapping, and may have another in its place. */
void th_ring_close(struct th_ring *ring, bool is_inherited);
