/* What a merged result lacks. */
#pragma once

#include "merge/inputs.h"

/* Sets "missing" and "left_out" in the result's "ranks", which must have its "each", and puts
 * warnings of them before any others. */
void th_gaps_write(const struct th_inputs *inputs, json_t *result);

/* Adds to an array what a merge would say of the damaged files. */
void th_gaps_warn_of_damage(const struct th_inputs *inputs, json_t *warnings);
