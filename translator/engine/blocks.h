/* The current generation's blocks, by the program's address. Call these under the lock. */
#pragma once

#include "thread.h"

/* What we have for one address of the program. */
struct block {
    uint64_t pc;
    uint8_t *code;             /* NULL until it is translated */
    uint8_t *call;             /* the translation of a call at this address, after its counting */
    uint32_t links;            /* the first of those that lead here, or 0 */
    uint32_t call_bytes;       /* metadata: what `call` was made from, in checked code */
    uint8_t failures;          /* of checks here */
    bool has_lookup_entry : 1; /* in the table of indirect branches */
    bool has_indirect_call : 1;

    /* What trace recording has found, and what has come of it. */
    bool is_head : 1, is_jumped_to : 1; /* the second, by an indirect jump or call */
    bool is_hot : 1, has_hot_call : 1;
    uint8_t runs;
    uint8_t outcomes[2]; /* for a conditional branch here: how often it was not taken, and taken */
    uint32_t recorded;   /* metadata: its struct recorded_block, or 0 */
};

static inline bool block_is_warm(const struct block *block) {
    return block->runs >= 2;
}

/* Its code is translated in small fragments, which cost less to make again and assume nothing. */
static inline bool block_keeps_failing(const struct block *block) {
    return block && block->failures >= 4;
}

/* NULL if there is none. */
struct block *block_find(uint64_t pc);

/* Finds or adds it. There must be room, and blocks stay where they are until more is made. */
struct block *block_get(uint64_t pc);
bool blocks_reserve(size_t more);

/* Whether any in the range has code. */
bool blocks_any_in(struct tr_range range);

size_t blocks_bytes(void);
void blocks_forget(void);
