/* Regions as `tallyho stat` sees them, from outside the programs that have them. */
#pragma once

#include "regions/section.h"

#include <tallyho.h>

/* ---- Reading the shared store ----
 * The side of `tallyho stat`: offers a shared store to the programs below it, and reads it. */

struct th_host {
    int file;
    struct th_shared_header *header;
    uint64_t most_cost_ns; /* that translating the command can have cost; its owner sets this */
    bool asks_for_ticks;   /* and this, if the user named them */
};

/* `events`, which may be "", is what the programs' regions should count, and `options` how. */
int th_host_open(struct th_host *host, const char *events, const tallyho_counters_options *options);

/* How many calls each thread should log for the timeline, or PROGRAMS_OWN_LIMIT. It starts at 0. */
void th_host_set_call_limit(struct th_host *host, uint32_t limit);

/* Whether a program has begun a region on it, or tried to. If none has, it can serve another
 * command. */
bool th_host_is_used(const struct th_host *host);

/* Adds the regions of all the programs so far, if any has had one. Regions that `command` has open
 * count up to `end_ticks`. Warns of programs that could not use the shared store. */
int th_host_read(const struct th_host *host, struct th_result *result, pid_t command,
                 uint64_t end_ticks);

/* The same, but the regions go in `snapshot`, and only the warnings in `result`. */
int th_host_copy(const struct th_host *host, struct th_snapshot *snapshot, struct th_result *result,
                 pid_t command, uint64_t end_ticks);

/* th_host_read() for the last time: programs that end later print their own tables. */
int th_host_finish(struct th_host *host, struct th_result *result, pid_t command,
                   uint64_t end_ticks);

void th_host_close(struct th_host *host);

/* ---- Joining two runs ----
 * Joins the regions of two runs of one command: the times of a native run, and the counts of a
 * translated one. */

/* Whether the program asked its regions to count an event that only translation could. */
bool th_counted_run_is_wanted(const struct th_snapshot *timed);

/* The time in those regions of `timed` that did other work in `counted`. It reorders both. */
uint64_t th_counted_run_unlike_ticks(struct th_snapshot *timed, struct th_snapshot *counted);

/* Adds the parts of `counted` to `timed`, as ones that give only counts. `counted` is changed, and
 * must outlast `timed`. A region that did other work in the two runs gets no counts. */
void th_counted_run_join(struct th_snapshot *timed, struct th_snapshot *counted);
