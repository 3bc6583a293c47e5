/* From a benchmark's runs to its medians, statistics, metrics and regions. */
#pragma once

#include <jansson.h>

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
