/* The code before a block that may change unseen, which compares the program's bytes with those
 * that were translated. Nothing in the program's memory is protected or marked, so it does not
 * matter who writes there, or how. */
#pragma once

#include "emit.h"
#include "reader.h"

/* The ways out of a unit's checks, which are emitted after its straight-line code. */
struct checks {
    size_t count, branch_count;
    struct check {
        struct situation situation;
        size_t branches_end;
    } each[UNIT_BLOCKS];
    uint8_t *after_branches[UNIT_BLOCKS * (2 * PATH_INSTRUCTIONS + 4)];
};

/* The check fails if the bytes differ, or if the block's stack_registers point near them. */
void emit_check(struct emitter *emitter, struct checks *checks, const struct source_block *block);

/* Each goes to the engine with `piece` as the thread's failed_piece. Leaves `checks` empty. */
void emit_check_exits(struct emitter *emitter, struct checks *checks, uint32_t piece);
