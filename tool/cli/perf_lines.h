/* The counts of `stat` as the lines of `perf stat -x` and `-j`, for the scripts that read those.
 *
 * perf's numbers are all read from counters, and ours may be translated, modelled or estimated. So
 * a JSON line has keys that say which, and in CSV the last field says it, which is free text. */
#pragma once

#include "count/events/event.h"
#include "result/result.h"

#include <time.h>

/* perf's own, in its order. */
#define PERF_DEFAULT_EVENTS                                                                        \
    "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,"         \
    "branch-misses"

struct perf_row {
    const char *typed, *name;
    bool is_always_supported; /* so that without a value it was "not counted" */
};

/* Start it at zero, and free its arena. */
struct perf_lines {
    const char *separator; /* of -x, or NULL */
    bool is_json;
    bool has_variance;
    const char *path; /* NULL for stderr */
    time_t started;

    struct LIST_OF(struct perf_row) rows;
    struct th_texts kept; /* for the file */
    struct th_arena arena;
};

static inline bool perf_lines_are_wanted(const struct perf_lines *lines) {
    return lines->separator || lines->is_json;
}

/* The events that -d adds when it is given so many times, from 1. */
const char *perf_detailed_events(int level);

/* Gives a line to each event of a valid list, under the name that it has there. */
int perf_lines_add_events(struct perf_lines *lines, const char *list);

int perf_lines_print_interval(struct perf_lines *lines, uint64_t end_ns,
                              const struct th_count *counts, size_t total);

/* Prints the result's warnings, and its totals unless `has_intervals`. Then saves any file. */
int perf_lines_finish(struct perf_lines *lines, const struct th_result *result, bool has_intervals);
