/* The conditions of a benchmark: where it runs, and entering and leaving them. */
#pragma once

#include "base/arena.h"
#include "machine/conditions/cpus.h"

#include <tallyho.h>

/* ---- Topology ----
 * Which CPUs may be used, and which of them share caches, from hwloc. */

/* The CPUs to visit so as to reach every cache of a set of CPUs. */
struct th_sweep_cpus {
    struct th_cpus cores;  /* one of each core */
    struct th_cpus outers; /* of those, one for each outermost cache */
    struct th_cpus inners; /* and the rest */
    size_t private_bytes;  /* the most that a core has below that cache */
};

/* Fails, with the cause, if one of `cpus` does not exist, is offline or is outside our cpuset. */
int th_topology_survey(const struct th_cpus *cpus, struct th_sweep_cpus *sweep);

/* ---- Entering and leaving ----
 * The conditions of a benchmark, beyond what tallyho.h has. */

/* As tallyho_conditions_enter(), but the caller itself is neither pinned nor made real-time. */
int th_conditions_enter_for_children(tallyho_conditions **conditions,
                                     const tallyho_conditions_options *options);

/* Pins and promotes a child that is waiting to exec. That takes one system call to pin, two for
 * real-time priority, and otherwise none. */
int th_conditions_apply_to(const tallyho_conditions *conditions, pid_t child);

struct th_paused {
    const char *name;
    pid_t pid;
    bool was_stopped; /* before we came */
};

/* What the conditions were. Start it at zero, and free its arena. */
struct th_conditions_report {
    struct th_arena arena;
    struct th_texts warnings;
    bool is_cold, is_realtime;
    size_t pollute_bytes;
    struct th_cpus pinned; /* or none */
    struct LIST_OF(struct th_paused) paused;
};

#define TH_WARN(report, ...)                                                                       \
    TH_APPEND(&(report)->arena, (report)->warnings, th_format(&(report)->arena, __VA_ARGS__))

/* Says what they are, and warns of each that did not hold all the time. */
void th_conditions_describe(const tallyho_conditions *conditions,
                            struct th_conditions_report *report);

/* The CPUs that a run may use, whether or not it is pinned. */
const struct th_cpus *th_conditions_cpus(const tallyho_conditions *conditions);
bool th_conditions_are_pinned(const tallyho_conditions *conditions);
bool th_conditions_are_for_children(const tallyho_conditions *conditions);
bool th_conditions_are_realtime(const tallyho_conditions *conditions);
