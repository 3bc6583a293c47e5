/* A block's limit checks, its instructions and its counting, but for the branch at its end. */
#pragma once

#include "core/reader.h"
#include "x86/counting.h"
#include "x86/emit.h"

/* --- Limit checks ----------------------------------------------------------------------------- */

/* Limit checks, at the start of a block, bring its thread to the engine: when the event buffer is
 * full, and when it has spent a budget of instructions. */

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

/* --- Blocks and traces ------------------------------------------------------------------------ */

/* A block's instructions with its counting, but for a branch at its end. */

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
