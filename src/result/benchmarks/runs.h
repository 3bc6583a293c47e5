/* Reading one event out of a list of runs, each of which has "counts" and maybe a "round". */
#pragma once

#include "result/statistics.h"

#include <jansson.h>

/* The plain names are those of result/benchmarks.h, which replaces this. */
#define th_runs_events th_tree_runs_events
#define th_run_values th_tree_run_values
#define th_run_values_read th_tree_run_values_read
#define th_run_values_free th_tree_run_values_free
#define th_runs_by_region th_tree_runs_by_region
#define th_runs_pair th_tree_runs_pair
#define th_runs_compare th_tree_runs_compare

/* Whether two figures are the same kind of number: in source, unit and translation. */
bool th_json_figures_alike(const json_t *a, const json_t *b);

/* The most direct figure that any run has for each event, by name: one that is available comes
 * first, and then one that translation has not changed. The caller owns the object. */
json_t *th_runs_events(const json_t *runs);

struct th_run_values {
    struct th_sample sample;
    double coverage; /* the lowest */
};

/* The event's values in the runs where it is like `figure`. There may be none. */
int th_run_values_read(const json_t *runs, const char *event, const json_t *figure,
                       struct th_run_values *column);
void th_run_values_free(struct th_run_values *column);

/* For each region by name, a list of runs of its own. The caller owns the object. */
json_t *th_runs_by_region(const json_t *runs);

/* One event in two lists of runs. `figure` is like the figures to use. */
struct th_runs_pair {
    const json_t *old, *new;
    const char *event;
    const json_t *figure;
    bool is_interleaved;
    size_t figures; /* how many are judged together */
};

/* Gives 1, or 0 if one of the lists lacks the event, or an error. */
int th_runs_compare(const struct th_runs_pair *pair, struct th_ratio_test *comparison);

/* A comparison of that event, as a result holds it. */
json_t *th_json_comparison(const struct th_ratio_test *comparison, const char *event,
                           const json_t *figure);

/* An integer if it is whole, and else a real. */
json_t *th_json_amount(double amount);
