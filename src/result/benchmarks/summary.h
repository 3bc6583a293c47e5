/* From a benchmark's runs to its medians, statistics, metrics and regions. */
#pragma once

#include <jansson.h>

/* The plain names are those of result/benchmarks.h, which replaces this. */
#define th_benchmark_summarise th_tree_benchmark_summarise
#define th_benchmarks_completed th_tree_benchmarks_completed
#define th_benchmark_compare th_tree_benchmark_compare
#define th_varying_figures th_tree_varying_figures

/* A figure that is already in its "counts" stays. */
int th_benchmark_summarise(json_t *benchmark);

/* A result's benchmarks, with what a minimal one leaves out worked out from its runs. The result is
 * not changed, and the caller owns the list. NULL without memory. */
json_t *th_benchmarks_completed(const json_t *result);

/* Sets the "comparison" of a summarised benchmark, and of its regions, with `first`. */
int th_benchmark_compare(json_t *benchmark, const json_t *first);

/* How many events of a summarised benchmark or region were not the same in every run. Only those
 * can raise a false alarm. */
size_t th_varying_figures(const json_t *owner);
