/* Reads a block: the program's instructions up to a branch that needs code of its own. */
#pragma once

#include "core/mappings.h"
#include "x86/decode.h"

/* A trace has room for two whole blocks, and for what stands for the way on from a passage. */
enum { BLOCK_INSTRUCTIONS = 48, TRACE_INSTRUCTIONS = 2 * BLOCK_INSTRUCTIONS + 1, TRACE_EXITS = 12 };
enum { TRACE_GUARDS = 8, TRACE_LEGS = 32, WAYS = 3 };

/* The blocks that a trace is to go through. */
struct plan {
    size_t count;
    struct leg {
        uint64_t key, last_pc;         /* of its first instruction, and its last */
        uint64_t next;                 /* the key that it goes on with, or 0 */
        uint64_t other_ways[WAYS - 1]; /* that it has been seen to go, in that context; or 0 */
    } legs[TRACE_LEGS];
};

struct source_block {
    struct head head; /* the instructions before these, if it has any */
    size_t count, exit_count;
    struct instruction instructions[TRACE_INSTRUCTIONS];
    struct tr_weights weights;
    struct stores stores; /* that it goes on after, in code that may change */
    enum kind obstacle;   /* what the next instruction is, when that cannot be copied */

    /* Only for a trace: each instruction's leg, and where the code that it is in ends. */
    bool has_legs;
    size_t passage_count; /* calls, returns and indirect jumps that it goes on through */
    const struct leg *legs[TRACE_INSTRUCTIONS];
    uint64_t limits[TRACE_INSTRUCTIONS];
};

/* Any branch before the last instruction is a direct jump to the one that comes next. Call it
 * between decoder_begin() and decoder_end(). */
void read_block(struct source_block *block, const struct code_range *range, uint64_t pc);

/* The same, but quicker where the block can have a head. Only emit_block() knows of that. */
void read_block_with_head(struct source_block *block, const struct code_range *range, uint64_t pc);

/* A trace is a block that also goes on through conditional branches, which are its exits, where
 * recording found that they mostly go one way. Their weights are for that way. It may go on
 * through calls, returns and indirect jumps too, and if it would end with such a passage, it has an
 * instruction of no bytes at the target. Returns how many legs it has read. */
size_t read_trace(struct source_block *block, const struct plan *plan);

/* Makes a short loop into a trace of several turns. Any other block is left alone. */
void unroll_block(struct source_block *block);

/* For code that may change, which is never recorded: a trace that one check can cover. It takes
 * forward jumps, and no conditional branch. */
void read_straight_trace(struct source_block *block, const struct code_range *range, uint64_t pc);

/* Whether the code at a branch's target can be read along with the branch. */
static inline bool may_follow(const struct code_range *range, const struct instruction *branch) {
    return !branch->is_indirect && !range->may_change && branch->target >= range->start &&
           branch->target < range->end;
}

/* Whether a trace needs code of its own to go on through it. */
static inline bool is_passage(const struct instruction *branch) {
    return branch->kind == KIND_CALL || branch->kind == KIND_RETURN ||
           (branch->kind == KIND_JUMP && branch->is_indirect);
}
