/* Which CPUs may be used, and which of them share caches, from hwloc. */
#pragma once

#include "machine/conditions/cpus.h"

/* The CPUs to visit so as to reach every cache of a set of CPUs. */
struct th_cache_tour {
    struct th_cpus cores;  /* one of each core */
    struct th_cpus outers; /* of those, one for each outermost cache */
    struct th_cpus inners; /* and the rest */
    size_t private_bytes;  /* the most that a core has below that cache */
};

/* Fails, with the cause, if one of `cpus` does not exist, is offline or is outside our cpuset. */
int th_topology_survey(const struct th_cpus *cpus, struct th_cache_tour *tour);
