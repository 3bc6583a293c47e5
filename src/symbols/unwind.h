/* Call stacks from a copy of a thread's registers and stack. */
#pragma once

#include "symbols/space.h"
#include "symbols/stack_copy.h"

/* Writes the place of `pc`, and then of each caller: the last byte of its call instruction. Returns
 * how many. `is_cut` tells whether it stopped short of the outermost frame. */
size_t th_unwind(struct th_space *space, const struct th_stack_copy *copy, struct th_place *frames,
                 size_t room, bool *is_cut);
