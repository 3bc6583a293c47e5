/* How the CPUs' time has been spent, and by whom. */
#pragma once

#include "base/rows.h"
#include "machine/conditions/cpus.h"
#include "machine/processes.h"

/* From /proc/stat, and so only as fine as 10 ms. */
struct th_cpu_time {
    uint64_t busy_ns, stolen_ns, all_ns;
    unsigned cpus;
};

enum th_cpu_group { ALL_CPUS, RUN_CPUS, SIBLING_CPUS, CPU_GROUPS };

struct th_load {
    struct th_cpu_time of[CPU_GROUPS];
    uint64_t own_ns; /* of this process and the children that it has reaped */
};

/* `root` goes in front of /proc and /sys. The siblings share a core with one of `cpus`. */
void th_load_find_siblings(const char *root, const struct th_cpus *cpus, struct th_cpus *siblings);
struct th_load th_load_read(const char *root, const struct th_cpus *cpus,
                            const struct th_cpus *siblings);

struct th_load th_load_since(struct th_load now, const struct th_load *then);

/* Notes the CPU time of each process, in rows for the caller to free. */
struct th_rows th_load_by_process(void);

/* Finds the process, other than this one, that has used the most since, and returns how much. */
uint64_t th_load_find_busiest(struct th_rows *then, struct th_process *busiest);
