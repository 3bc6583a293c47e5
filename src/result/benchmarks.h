/* A result's runs and benchmarks: reading an event out of runs, summarising and comparing them, and
 * building the section. A call that runs out of memory leaves something out and notes a shortage
 * (shortage.h). What a call makes may share texts and lists with what it was given. */
#pragma once

#include "result/statistics.h"
#include "result/types.h"

/* ---- Reading runs ---- */

struct th_run_values {
    struct th_sample sample;
    double coverage; /* the lowest */
};

/* The values of the event that `like` names, from the runs in which its figure is alike. There may
 * be none. */
struct th_run_values th_run_values_read(struct th_runs runs, const struct th_figure *like);
void th_run_values_free(struct th_run_values *values);

/* What other tools give in place of a median and its spread. */
struct th_average {
    size_t runs;
    double mean, deviation; /* NaN with no run, and with under two */
};

/* Of those values. `like` may be NULL, which no run has. */
struct th_average th_runs_average(struct th_runs runs, const struct th_figure *like);

/* For each region, runs of its own: its calls and counts, with the round of the whole run. */
struct th_runs_by_region {
    struct th_text_index names;
    struct LIST_OF(struct th_runs) runs; /* in the order of the names */
    struct th_arena arena;
};

struct th_runs_by_region th_runs_by_region(struct th_runs runs);
void th_runs_by_region_free(struct th_runs_by_region *by_region);

/* The list is absent if no run had that region. */
struct th_runs th_runs_of_region(const struct th_runs_by_region *by_region, const char *name);

/* For finding many regions by name, in a list whose names differ. Free the index. */
struct th_text_index th_regions_index(struct th_regions regions);
struct th_region *th_regions_find(struct th_regions regions, const struct th_text_index *index,
                                  const char *name);

/* ---- Comparing ---- */

struct th_runs_pair {
    struct th_runs old, new;
    bool is_interleaved; /* so that runs of the same round are compared as a pair */
    size_t figures;      /* how many are judged together */
};

/* Compares the event that `like` names. False if either list lacks such figures. */
bool th_runs_compare(const struct th_runs_pair *pair, const struct th_figure *like,
                     struct th_ratio_test *test);

/* A test of that figure's event, as a result holds it. */
struct th_comparison th_comparison_of(const struct th_ratio_test *test,
                                      const struct th_figure *figure);

/* How many events were not the same in every run. Only those can raise a false alarm. */
size_t th_varying_figures(struct th_statistics_list statistics);

/* ---- Benchmarks ---- */

/* Its label, function or command, and then any parameters, as in "./sort big.txt (threads=2)". */
const char *th_benchmark_name(struct th_arena *arena, const struct th_benchmark *benchmark);

/* Whether it counts the program's own work, which the machine's noise does not reach. */
bool th_counts_work(const struct th_figure *figure);

/* The benchmarks, with what a minimal one leaves out worked out from its runs. */
struct th_benchmarks th_benchmarks_completed(struct th_arena *arena, struct th_benchmarks given);

/* ---- Building the section ----
 * Add the subjects, add their runs, and finish. The others are compared with the first. */

/* Copies the subject's command, function, label and parameters. False without memory. */
bool th_benchmark_add(struct th_result *result, const struct th_benchmark *subject);

/* Copies the run, and divides its figures by its calls, if it has any. False without memory.
 *
 * Rounds count from 1, and never fall. Runs of one round are compared as a pair, so their order
 * within it must vary. A run need not have every event. Where some runs have an event natively,
 * those that have it only under translation are left out of that event. */
bool th_benchmark_add_run(struct th_result *result, size_t benchmark, const struct th_run *run);

/* Whether `event` is known to within `precision`, such as 0.01, either way: for one subject its
 * median, and for several each one's ratio to the first. An event that no run could count is tight,
 * since more runs would not help. This reads every run, so with many runs ask only now and then. */
bool th_benchmarks_are_tight(struct th_benchmarks benchmarks, const char *event, double precision);

/* Adds the medians, statistics, metrics, regions and comparisons, and warns of drift. Call it once,
 * after the last run. */
void th_benchmarks_finish(struct th_result *result);
