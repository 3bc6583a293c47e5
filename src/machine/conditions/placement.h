/* Where runs take place: their CPUs, and the state of those CPUs' caches. */
#pragma once

#include "machine/conditions/topology.h"
#include "machine/processes.h"

#include <tallyho.h>

struct th_placement {
    struct th_cpus cpus; /* that a run may use */
    bool is_pinned, is_cold;
    size_t pollute_bytes;
    struct th_cache_tour tour;
    struct {
        pid_t thread; /* 0 if the caller was not pinned */
        struct th_cpus cpus;
        struct th_ids threads; /* all that the process had */
    } before;
};

/* Finds out whether it can be had, and changes nothing. */
int th_placement_plan(struct th_placement *placement, const tallyho_conditions_options *options);

int th_placement_pin_caller(struct th_placement *placement);

/* Also frees the threads that have inherited the pinning. */
void th_placement_unpin(const struct th_placement *placement);

/* Flushes, pollutes, both or neither. The calling thread visits each core to do so. */
int th_placement_sweep(const struct th_placement *placement);

void th_placement_free(struct th_placement *placement);
