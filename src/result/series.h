/* Samples, as a result's series. */
#pragma once

#include "count/series/series.h"
#include "result/types.h"

/* Its counts are in the order of the layout's events, unless there is no sample. */
struct th_series th_series_of(struct th_arena *arena, const char *name,
                              const struct th_samples *samples, uint64_t dropped);

void th_result_add_series(struct th_result *result, const char *name,
                          const struct th_samples *samples, uint64_t dropped);
