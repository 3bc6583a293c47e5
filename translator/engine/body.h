/* A block's instructions with its counting, but for a branch at its end. */
#pragma once

#include "counting.h"
#include "reader.h"

/* The ways out of a fragment's traces, which are emitted after its straight-line code. */
struct exits {
    size_t count;
    struct exit {
        uint8_t *after_branch;
        struct situation situation;
        struct spending unspent;
    } each[FRAGMENT_BLOCKS * TRACE_EXITS];
};

/* Indirect jumps and returns have rcx free anyway. */
static inline bool has_spare_register(const struct instruction *last) {
    return last->kind == KIND_RETURN || (last->kind == KIND_JUMP && last->is_indirect);
}

/* Returns whether the counting is left to a last instruction with a spare register, as it is if
 * that `wants_tally`. */
bool emit_body(struct emitter *emitter, const struct source_block *block, const struct tally *tally,
               struct exits *exits, bool wants_tally);

/* Each counts what its trace has not, and gives back what it has spent in vain. Leaves `exits`
 * empty. */
void emit_exits(struct emitter *emitter, struct exits *exits, const struct code_range *range);
