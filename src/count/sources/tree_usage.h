/* The kernel's accounting for processes that are still running, from /proc. */
#pragma once

#include "count/events/event.h"
#include "machine/processes.h"

/* /proc forgets the context switches of a thread that ends, so we remember them between readings.
 * Start it at zero, and free `threads`. */
struct th_switch_memory {
    struct th_thread_switches *threads;
    size_t count;
    uint64_t departed; /* the last figures seen of threads that have since ended */
};

/* Adds the figures of `processes` to `usage`, which is indexed by quantity. */
void th_tree_usage_add(const pid_t *processes, size_t count, struct th_switch_memory *memory,
                       uint64_t usage[QUANTITY_COUNT]);

/* Sets all but the CPU time of one thread of this process. False when it is gone. */
bool th_sibling_usage(pid_t tid, uint64_t usage[QUANTITY_COUNT]);
