/* Counts a run that many threads of this process share, with a meter for each, and adds them up by
 * group. The program's threads join and leave by themselves. The others are a runtime's own, and
 * are told apart by name. A process has one such run at a time, and all calls are thread-safe. */
#pragma once

#include "base/common.h"
#include "control.h"
#include "result/types.h"

/* A thread belongs to the first group with a prefix of its name. */
struct th_thread_group {
    const char *name;
    const char *const *prefixes; /* ending with NULL */
};

enum { THREAD_GROUPS = 3 };

struct th_thread_meters_run {
    const char *events;
    bool is_translated;    /* the process is, as a command, for these events; it is not timed */
    struct tr_sweep sweep; /* of every thread's modelled caches, at the start */
};

/* Plans the next run. The calling thread is in no group. `groups` must last. */
int th_thread_meters_plan(const struct th_thread_meters_run *run,
                          const struct th_thread_group groups[THREAD_GROUPS]);

/* The calling thread is the program's from now on, in this run and in later ones. */
void th_thread_meters_join(void);

/* It is so no longer. If the run `waits_for_it`, the run has lasted at least until now. */
void th_thread_meters_leave(bool waits_for_it);

/* Starts the run, on one of the program's threads. Its models go on from those that the starter of
 * the last run left, as a real core's caches would. */
void th_thread_meters_start(void);

/* Ends it, now or else when the last thread that it waited for left. Repeats do nothing. */
void th_thread_meters_stop(bool is_now);

/* Gives the program's counts, and in `jvm` those of each group that has threads. */
struct th_run th_thread_meters_figures(struct th_arena *arena);
