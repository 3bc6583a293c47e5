/* Measures the peak rates, on one core and on all. */
#pragma once

#include "machine/conditions/cpus.h"
#include "machine/peak/rates.h"

/* ---- Allowed cores ----
 * The cores that this process may use. */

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

/* ---- One core ----
 * Times the kernels. Each rate is the best of many short trials: noise can only slow one down. */

/* Measures one of the fastest allowed cores, on the calling thread, in about 0.2 s. */
int th_trials_run(const struct th_allowed_cores *allowed, struct th_rates *rates);

/* Raises the flop rates to what the calling thread reaches now. It takes 4 ms, and no memory. */
void th_trials_raise_flops(struct th_rates *rates);

/* Whether other tasks want a quarter of the CPUs. */
bool th_trials_machine_is_busy(void);

/* The sizes of the caches, by level. */
void th_trials_cache_bytes(uint64_t bytes[LEVELS]);

/* ---- All cores ----
 * Reads memory from every allowed core at once, since they share the way to it. */

/* Starts a thread for each core. Gives no rate if they cannot all run, or there is only one. */
void th_team_run(const struct th_allowed_cores *allowed, struct th_rates *rates);
