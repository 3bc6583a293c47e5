/* The names that a JIT compiler gives its code in /tmp/perf-PID.map. Its lines have no times, and
 * an address may be used for one function after another. So the file is followed as it grows, and
 * an address is named as of a moment. Times are on CLOCK_MONOTONIC. */
#pragma once

#include "base/arena.h"
#include "symbols/modules.h"
#include "symbols/ranges.h"

#include <stdio.h>
#include <sys/stat.h>

#define LATEST_MOMENT UINT64_MAX

/* Something happened between two looks at the file. */
struct th_period {
    uint64_t from_ns, to_ns;
};

/* Start it at zero, but for the first five. */
struct th_perf_map {
    pid_t pid;
    uint32_t module;            /* for the symbols that it gives */
    uint64_t born_ns;           /* a file that is older is another process's; or 0 */
    struct th_perf_map *parent; /* whose code it has inherited, or NULL */
    uint64_t forked_ns;

    pid_t own_pid; /* in the process's own namespace, once it is known */
    FILE *stream;
    struct stat status; /* as last read */
    uint64_t looked_ns;
    off_t next_line;
    char last_bytes[64]; /* before `next_line` */
    bool is_buffered;    /* its lines come long after their code */
    const char *warning;

    struct th_ranges code;               /* to the latest entry for each address */
    struct th_map_entry *entries, *tail; /* all; and a line that has no end yet */
    struct th_period first_line;
    struct th_period *changes; /* in which an address got another name */
    size_t change_count;
};

/* Reads what has been added to the file since the last call. Returns whether there is a file. */
bool th_perf_map_update(struct th_perf_map *map, struct th_arena *names);

/* The moment that stands for a time, and for all others at which the names were the same. */
uint64_t th_perf_map_moment(struct th_perf_map *map, struct th_arena *names, uint64_t time_ns);

/* Leaves `symbol` without a name when there is none, or it cannot tell which of two held. */
void th_perf_map_symbol(struct th_perf_map *map, struct th_arena *names, uint64_t moment_ns,
                        uint64_t address, struct th_symbol *symbol);

void th_perf_map_clear(struct th_perf_map *map);
