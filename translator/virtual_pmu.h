/* The virtual PMU's part of the control segment: what the host offers, the tables that the engines
 * of a command keep together, and the memory of the ring buffers. pmu/pmu.h says how it works.
 *
 * All of it is shared, so entries name each other by number, and 0 is none. */
#pragma once

#include "control.h"

#include <linux/perf_event.h>

/* --- What the host offers --------------------------------------------------------------------- */

enum tr_pmu_source {
    TR_PMU_SUM,              /* of the translator's events */
    TR_PMU_CYCLES,           /* the estimate of native user time, at the core's clock */
    TR_PMU_REFERENCE_CYCLES, /* the same at the time-stamp counter's */
    TR_PMU_TIME,             /* on a CPU, in nanoseconds */
    TR_PMU_NOTHING,          /* an event that is there only for its records */
    TR_PMU_KERNEL,           /* not ours */
};

/* An event that can be opened. */
struct tr_pmu_code {
    uint32_t type, source;
    uint64_t config;
    struct tr_sum sum;
};

/* The engine must leave the program's floating-point state alone, so rates are in fixed point. */
enum { TR_RATE_BITS = 16 };

struct tr_pmu_rates {
    uint32_t cycles_per_ns, ticks_per_ns, ns_per_tick;
    uint32_t ns_per_update, ns_per_operation, ns_per_loop_turn; /* see struct tr_cost */
    uint32_t kernel_tick_ns;
};

/* The type of event by which the library asks for any sum: config is its plus, and config1 its
 * minus. */
enum { TR_PMU_SUM_TYPE = 0x746c6831 };

enum { TR_PMU_CODES = 128, TR_PMU_REAL_TYPES = 4 };

struct tr_pmu_offer {
    uint32_t code_count, cpu_count, most_samples_per_second;
    uint32_t real_types[TR_PMU_REAL_TYPES]; /* of PMUs that would count translated code; or 0 */
    uint32_t kernel_refuses;                /* even software events */
    uint32_t libpfm_signature;              /* the CPU that libpfm4 is shown, or 0 for the real */
    struct tr_pmu_rates rates;
    struct tr_pmu_code codes[TR_PMU_CODES];
};

/* --- What the command has asked for ----------------------------------------------------------- */

enum { TR_PMU_REFUSALS = 16 };

struct tr_pmu_uses {
    uint8_t of[TR_PMU_CODES]; /* whether each has been opened */
    uint32_t has_kernel_events, has_kernel_samples, has_asked_for_cpus, has_asked_for_strangers;
    uint32_t is_full;
    uint32_t refusal_count;
    struct tr_pmu_refusal {
        uint32_t type;
        uint64_t config;
    } refusals[TR_PMU_REFUSALS]; /* the first few events that there is no code for */
};

/* --- The tables ------------------------------------------------------------------------------- */

enum {
    TR_PMU_TASKS = 2 * TR_MAX_CONTEXTS,
    TR_PMU_EVENTS = 4096,
    TR_PMU_COUNTERS = 1 << 16,
    TR_PMU_GROUP = 64,
};

struct tr_pmu_times {
    uint64_t cpu_ns, user_ns, system_ns;
};

enum tr_pmu_state { TR_TASK_FREE, TR_TASK_RUNNING, TR_TASK_IN_EXEC };

/* A thread, which unlike its context lasts through exec. */
struct tr_pmu_task {
    uint32_t state, serial, context, first_counter;
    uint32_t version; /* counts the changes that its thread must heed */
    int32_t cpu;      /* on which it was last seen */
    int32_t process;  /* in its own PID namespace */
    struct tr_pmu_name {
        uint32_t space;
        int32_t id;
    } name, name_for_parent;
    uint32_t owes_trace;        /* see pmu/tracing.c */
    uint32_t is_watched;        /* by another process, which may outlive it */
    struct tr_pmu_times polled; /* by the host, in case it is killed */

    /* See pmu/readings.c. */
    uint64_t cpu_ns, synced_ns, synced_ticks, is_gone;
    uint64_t native_time, has_baseline, settled_ns;
    struct tr_pmu_times split;
    struct tr_cost cost;
};

struct tr_pmu_figures {
    uint64_t count, enabled_ns, running_ns;
};

/* An event on one task. A list of them is in the order of their numbers, so it cannot loop. */
struct tr_pmu_counter {
    uint32_t event, task, next_of_event, next_of_task;
    uint8_t is_enabled, is_inherited, awaits_exec;
    uint8_t is_active;  /* it and its leader are enabled */
    uint8_t is_running; /* and the task is on its CPU */
    uint8_t has_reached_limit;
    struct tr_pmu_figures figures; /* each less the task's own total, for as long as it grows */
    uint64_t reset_at, stream_id;

    uint64_t period, next_overflow;
    uint64_t tuned_ns, samples_since_tuned; /* for a frequency */
    uint32_t unannounced;                   /* overflows */
};

/* The page that a program can map, and the ring after it. */
struct tr_pmu_ring {
    uint32_t first_page, pages, mappings;
    uint8_t overwrites, is_paused, has_register;
    uint64_t origin; /* the count at which its register was 0 */
    uint64_t head, next_wakeup, head_at_wakeup, samples, lost;
};

struct tr_pmu_event {
    uint64_t id; /* 0 if it is free */
    uint64_t inode;
    struct tr_pmu_code code;
    uint32_t first_counter, leader, output;
    uint32_t target, opener; /* serials of tasks */
    int32_t cpu, overflows_left;
    struct tr_pmu_name process; /* that last used it... */
    int32_t descriptor;         /* ...by this */
    struct tr_pmu_name exiting; /* the last process that had it, until poll() has seen it die */
    uint32_t unread_wakeups;
    uint8_t is_closed, is_async, is_lost, is_wakeup_seen;
    uint32_t member_count;
    uint16_t members[TR_PMU_GROUP];    /* of a leader, which is the first */
    struct tr_pmu_figures of_ended[2]; /* the target, and the tasks that inherited it */
    uint64_t highest, lost_samples;
    struct tr_pmu_ring ring;
    struct perf_event_attr attributes;
};

struct tr_pmu {
    struct tr_pmu_offer offer;
    struct tr_pmu_uses uses;

    _Alignas(64) uint32_t lock;
    uint32_t lock_turns, last_serial;
    uint32_t last_task, last_event; /* the highest that have been in use */
    uint32_t counters_full_to;      /* none up to this is free */
    uint16_t task_of_context[TR_MAX_CONTEXTS];
    struct tr_pmu_task tasks[TR_PMU_TASKS];
    struct tr_pmu_event events[TR_PMU_EVENTS];
    struct tr_pmu_counter counters[TR_PMU_COUNTERS];
    _Alignas(TR_PAGE_BYTES) char pages[][TR_PAGE_BYTES];
};

static inline size_t tr_pmu_bytes(size_t pages) {
    return pages ? sizeof(struct tr_pmu) + pages * TR_PAGE_BYTES : 0;
}

/* It follows the contexts, since a command that has one has no calling-context tree. */
static inline struct tr_pmu *tr_pmu_of(struct tr_control *control) {
    return (struct tr_pmu *)((char *)control + tr_contexts_end(control->context_limit));
}
