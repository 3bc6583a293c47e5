/* Which instruction ran just before another, as far as the code of their function tells. */
#pragma once

#include "base/rows.h"
#include "symbols/modules.h"

/* Keeps what it has found out about each function. Start it at zero, but for `modules`. */
struct th_predecessors {
    struct th_modules *modules;
    struct th_rows functions;
};

struct th_predecessor {
    struct th_place place; /* in the same function; a call stands for its callee's return */
    bool is_system_call;
};

/* For a thread that was stopped at `place`. False if several instructions lead there, if it may
 * have been in the middle of that one, or if the function's bounds or code cannot be had. */
bool th_predecessor_of(struct th_predecessors *known, struct th_place place,
                       struct th_predecessor *predecessor);

void th_predecessors_free(struct th_predecessors *known);
