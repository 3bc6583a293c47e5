/* Reads a block: the program's instructions up to a branch that needs code of its own. */
#pragma once

#include "core/mappings.h"
#include "x86/decode.h"

enum { BLOCK_INSTRUCTIONS = 48, TRACE_INSTRUCTIONS = 96, TRACE_EXITS = 12 };

struct source_block {
    size_t count, exit_count;
    struct instruction instructions[TRACE_INSTRUCTIONS];
    struct tr_weights weights;
    struct stores stores; /* that it goes on after, in code that may change */
    enum kind obstacle;   /* what the next instruction is, when that cannot be copied */
};

/* Any branch before the last instruction is a direct jump to the one that comes next. Call it
 * between decoder_begin() and decoder_end(). */
void read_block(struct source_block *block, const struct code_range *range, uint64_t pc);

/* A trace is a block that also goes on through conditional branches, which are its exits, where
 * recording found that they mostly go one way. Their weights are for that way. */
void read_trace(struct source_block *block, const struct code_range *range, uint64_t pc);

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
