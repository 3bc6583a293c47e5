/* What makes two figures, or two results, unfit to be compared. Each gives a new string, or NULL if
 * there is nothing. */
#pragma once

#include <jansson.h>

/* One event's figure in each result. */
json_t *th_figures_obstacle(const char *event, const json_t *old, const json_t *new,
                            const json_t *old_result, const json_t *new_result);

/* That a run failed or was interrupted. `side` is "old" or "new". */
json_t *th_result_failure(const json_t *result, const char *side);
