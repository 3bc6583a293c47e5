/* Building a result's "benchmarks": add the subjects, add their runs, and finish.
 *
 * The runner itself sets these at the top of the result:
 *   "conditions"   an object whose values are text, numbers, true, false, or lists of those
 *   "interrupted"  true if the runs were cut short by a signal
 *   "exit_status"  and "signal", if a run failed
 *   "cache_model"  with th_document_set_model(), if any count is modelled */
#pragma once

#include "count/events/count.h"

#include <jansson.h>

/* The plain names are those of result/benchmarks.h, which replaces this. */
#define th_benchmark_add th_tree_benchmark_add
#define th_benchmark_add_run th_tree_benchmark_add_run
#define th_benchmarks_are_tight th_tree_benchmarks_are_tight
#define th_benchmarks_finish th_tree_benchmarks_finish

/* Everything is copied. */
struct th_benchmark_subject {
    char *const *command;     /* its words, ending with NULL; or NULL for a function */
    const char *function;     /* or NULL for a command */
    const char *label;        /* the user's name for it, or NULL */
    const json_t *parameters; /* a sweep's names and values (text or numbers), or NULL */
};

/* Returns the new benchmark, which `result` owns, or NULL without memory. The others are compared
 * with the first. */
json_t *th_benchmark_add(json_t *result, const struct th_benchmark_subject *subject);

/* A run need not have every event. Where some runs have an event natively, those that have it only
 * under translation, or not at all, are left out of that event. Everything is copied. */
struct th_benchmark_run {
    /* From 1, and never falling. Runs of different subjects in one round are compared as a pair,
     * so their order within it must vary. 0 if the subjects were not interleaved. */
    uint64_t round;
    const struct th_count *counts;
    size_t count_total;
    const json_t *json_counts; /* more of them, as th_json_counts() makes them; or NULL */
    const json_t *regions;     /* the list that th_regions_add_to() makes, or NULL */
    uint64_t calls; /* of a function in this batch, by which the figures are divided; or 0 */
};

int th_benchmark_add_run(json_t *benchmark, const struct th_benchmark_run *run);

/* Whether `event` is known to within `precision`, such as 0.01, either way: for one subject its
 * median, and for several each one's ratio to the first. An event that no run could count is tight,
 * since more runs would not help. This reads every run, so with many runs ask only now and then,
 * as when their number has grown by a tenth. */
bool th_benchmarks_are_tight(const json_t *result, const char *event, double precision);

/* Adds the medians, statistics, metrics, regions and comparisons, and warns of drift. Call it once,
 * after the last run. */
int th_benchmarks_finish(json_t *result);
