/* Call stacks from a copy of a thread's registers and stack. */
#pragma once

#include "symbols/rule.h"
#include "symbols/space.h"

/* A caller, as the stack has it. */
struct th_raw_frame {
    uint64_t address;       /* of its place, in the process */
    uint64_t stack_pointer; /* when it made the call, or was interrupted */
    bool is_interrupted;
};

/* Writes the place of `pc`, and then of each caller: the last byte of its call instruction. Returns
 * how many. `is_cut` tells whether it stopped short of the outermost frame. */
size_t th_unwind(struct th_space *space, const struct th_stack_copy *copy, struct th_place *frames,
                 size_t room, bool *is_cut);

/* The same, with each frame's registers. */
size_t th_unwind_registers(struct th_space *space, const struct th_stack_copy *copy,
                           struct th_place *frames, struct th_registers *registers, size_t room,
                           bool *is_cut);

/* The same, but it writes the callers alone, and by their addresses. */
size_t th_unwind_raw(struct th_space *space, const struct th_stack_copy *copy,
                     struct th_raw_frame *callers, size_t room, bool *is_cut);
