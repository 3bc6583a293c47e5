/* Reads a block: the program's instructions up to a branch that needs code of its own. */
#pragma once

#include "instruction.h"
#include "mappings.h"
#include "stack_stores.h"

enum { BLOCK_INSTRUCTIONS = 48, PATH_INSTRUCTIONS = 96, PATH_EXITS = 12 };

struct source_block {
    size_t count, exit_count;
    struct instruction instructions[PATH_INSTRUCTIONS];
    struct tr_weights weights;
    /* Those of rsp and rbp by which it stores before its end, in code that may change. It is sound
     * only if they start at least STACK_REACH from its code. */
    uint16_t stack_registers;
    enum kind obstacle; /* what the next instruction is, when that cannot be copied */
};

/* Any branch before the last instruction is a direct jump to the one that comes next. Call it
 * between decoder_begin() and decoder_end(). */
void read_block(struct source_block *block, const struct code_range *range, uint64_t pc);

/* A path is a block that also goes on through conditional branches, which are its exits, where
 * scouts found that they mostly go one way. Their weights are for that way. */
void read_path(struct source_block *block, const struct code_range *range, uint64_t pc);

/* For code that may change, which has no scouts: a path that takes no branch, so that one check can
 * cover it all. */
void read_straight_path(struct source_block *block, const struct code_range *range, uint64_t pc);

/* Whether the flags are overwritten before any is read, in the block or soon after it. */
bool has_dead_flags(const struct source_block *block, const struct code_range *range);
