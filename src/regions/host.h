/* The side of `tallyho stat`: offers a shared store to the programs below it, and reads it. */
#pragma once

#include "regions/shared_store.h"
#include "regions/snapshot.h"

#include <jansson.h>
#include <tallyho.h>

struct th_host {
    int file;
    struct th_shared_header *header;
    uint64_t most_cost_ns; /* that translating the command can have cost; its owner sets this */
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
int th_host_read(const struct th_host *host, json_t *result, pid_t command, uint64_t end_ticks);

/* The same, but the regions go in `snapshot`, and only the warnings in `result`. */
int th_host_copy(const struct th_host *host, struct th_snapshot *snapshot, json_t *result,
                 pid_t command, uint64_t end_ticks);

/* th_host_read() for the last time: programs that end later print their own tables. */
int th_host_finish(struct th_host *host, json_t *result, pid_t command, uint64_t end_ticks);

void th_host_close(struct th_host *host);
