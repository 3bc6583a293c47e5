/* Judging a diff by its gates. */
#pragma once

#include "diff/gate_list.h"

/* From the best to the worst. These are also the exit statuses. */
enum th_outcome { OUTCOME_WITHIN, OUTCOME_OVER, OUTCOME_REFUSED };

/* Adds "gates" and "outcome" to the diff, if there are any gates. Returns the worst outcome. */
enum th_outcome th_gates_apply(json_t *diff, const struct th_gates *gates);
