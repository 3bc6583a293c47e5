/* The names that a JIT compiler gives its code in /tmp/perf-PID.map. */
#pragma once

#include "symbols/modules.h"
#include "symbols/names.h"
#include "symbols/ranges.h"

#include <sys/types.h>

/* It starts zeroed, but for `pid`. */
struct th_perf_map {
    pid_t pid;
    struct th_ranges code; /* to names */
    off_t size_seen;
    off_t next_line;
    const char *warning;
};

/* Reads what has been added to the file since the last call. */
void th_perf_map_update(struct th_perf_map *map, struct th_names *names);

/* Leaves `symbol` alone when nothing is known. */
void th_perf_map_symbol(const struct th_perf_map *map, uint64_t address, struct th_symbol *symbol);

void th_perf_map_clear(struct th_perf_map *map);
