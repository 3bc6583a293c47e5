/* The checks at the start of a block that bring its thread to the engine: when the trace is full,
 * and when it has spent a budget of instructions. */
#pragma once

#include "emit.h"
#include "reader.h"

enum { MOST_TRIPS = 24 };

/* Ways out that are emitted after a unit's straight-line code. */
struct trips {
    const struct code_range *range; /* of the unit */
    size_t count;
    struct trip {
        uint8_t *after_branch;
        uint64_t pc;
        uint8_t tripped; /* for the thread's field of that name */
    } each[MOST_TRIPS];
};

/* Changes the flags only if the program overwrites them before it reads any. The trace has room
 * for a whole unit, so it is checked only where other code can enter. */
void trips_emit(struct emitter *emitter, struct trips *trips, const struct source_block *block,
                unsigned stripe, bool is_entrance);

/* Leaves `trips` empty. */
void trips_emit_exits(struct emitter *emitter, struct trips *trips);
