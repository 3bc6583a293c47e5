/* The rows of a diff whose figures are samples times a period, and so have the noise of sampling.
 * With a period of 1 on both sides, they are counts like any other. */
#pragma once

#include "base/common.h"

#include <jansson.h>

/* How many of the functions among both subjects' parts have samples enough to raise a false alarm.
 */
size_t th_well_sampled_functions(json_t *old_parts, json_t *new_parts);

/* Sets the row's "comparison", if its figures have that noise. `functions` share the risk. */
void th_compare_by_samples(json_t *row, const json_t *old, const json_t *new, size_t functions);

bool th_has_sampling_noise(const json_t *row);
bool th_is_within_noise(const json_t *row);

/* Whether the noise leaves it open if the row is over `limit`, a ratio such as 1.05, and is itself
 * larger than that limit. */
bool th_has_too_few_samples(const json_t *row, double limit);

/* In both results together. */
long double th_row_samples(const json_t *row);

/* Sorts the functions, which are the last rows: first those that changed, by how much; then those
 * within noise, by their size. */
int th_rank_functions(json_t *rows);
