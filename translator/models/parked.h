/* The stacks that threads have switched away from, as for coroutines, in an exact profile.
 *
 * A stack may be resumed by another thread, and Go may have moved it. So it is known by its shape:
 * the return addresses on it, and how far apart they are. Stacks of one shape share their frames,
 * however many wait. Call these under the lock. */
#pragma once

#include "models/blocks.h"

struct parked_frame {
    const struct parked_frame *outer; /* or NULL */
    const struct parked_frame *next;  /* with the same return address */
    struct logged_block *site;
    struct function *callee;
    uint32_t depth; /* of its return address, below the one before or the anchor; 0 for a jump */
    uint32_t count; /* with the outer ones */
};

/* Finds or adds the frame, whose return address is now at `address`. NULL without memory. */
const struct parked_frame *parked_add(const struct parked_frame *outer, struct logged_block *site,
                                      struct function *callee, uint32_t depth, uint64_t address);

struct parked_stack {
    uint64_t anchor, outermost; /* the second is where that return address is */
    size_t count;
    const struct parked_frame **frames; /* from the innermost out; they last until the next call */
};

/* Looks for a known shape in memory, from about the stack pointer up. */
bool parked_find(uint64_t stack_pointer, struct parked_stack *stack);
