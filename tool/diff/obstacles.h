/* What makes two figures, or two results, unfit to be compared. Each gives a new string, or NULL if
 * there is nothing. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* A figure, the "counts" of its part, and its result. */
struct th_placed_figure {
    const json_t *figure, *counts, *result;
};

/* One event's or metric's figure in each result. */
json_t *th_figures_obstacle(const char *event, struct th_placed_figure old,
                            struct th_placed_figure new);

/* Whether a figure or a profile has cycles that were estimated at a fixed clock rate, and unless
 * they are "cycles:u" from time in the kernel too. Saved results may have such. */
bool th_is_fixed_rate_estimate(const json_t *figure);

/* That a run failed or was interrupted. `side` is "old" or "new". */
json_t *th_result_failure(const json_t *result, const char *side);
