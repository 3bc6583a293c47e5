/* The cores that this process may use. */
#pragma once

#include "machine/conditions/cpus.h"

struct th_allowed_cores {
    struct th_cpus cores;   /* one CPU of each, since hyperthreads share a core's pipes */
    struct th_cpus fastest; /* all the CPUs of the fastest kind */
    uint64_t top_khz;       /* their highest clock rate, or 0 if the kernel does not say */
};

/* All that any of its threads may use: OpenMP and MPI often bind each to one. */
void th_allowed_cores_find(struct th_allowed_cores *allowed);

/* The same for given CPUs. `root` goes in front of /sys. */
void th_allowed_cores_of(const char *root, const struct th_cpus *cpus,
                         struct th_allowed_cores *allowed);
