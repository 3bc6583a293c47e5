/* Limit checks, at the start of a block, bring its thread to the engine: when the event buffer is
 * full, and when it has spent a budget of instructions. */
#pragma once

#include "emit.h"
#include "reader.h"

enum { MOST_LIMIT_EXITS = 24 };

/* Ways out that are emitted after a fragment's straight-line code. */
struct limit_checks {
    const struct code_range *range; /* of the fragment */
    size_t count;
    struct limit_exit {
        uint8_t *after_branch;
        uint64_t pc;
        uint8_t expired; /* for the thread's field of that name */
    } each[MOST_LIMIT_EXITS];
};

/* Changes the flags only if the program overwrites them before it reads any. The event buffer has
 * room for a whole fragment, so it is checked only where other code can enter. */
void emit_limit_checks(struct emitter *emitter, struct limit_checks *limit_checks,
                       const struct source_block *block, unsigned stripe, bool is_entrance);

/* Leaves `limit_checks` empty. */
void emit_limit_exits(struct emitter *emitter, struct limit_checks *limit_checks);
