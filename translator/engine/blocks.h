/* The current generation's blocks, by the program's address. Call these under the lock. */
#pragma once

#include "thread.h"

/* What we have for one address of the program. */
struct block {
    uint64_t pc;
    uint8_t *code;    /* NULL until it is translated */
    uint8_t *call;    /* the translation of a call at this address, after its counting */
    uint32_t links;   /* the first of those that lead here, or 0 */
    uint32_t checker; /* for code that checks itself: its piece */
    bool has_landing; /* in the table of indirect branches */
};

/* NULL if there is none. */
struct block *block_find(uint64_t pc);

/* Finds or adds it. There must be room, and blocks stay where they are until more is made. */
struct block *block_get(uint64_t pc);
bool blocks_reserve(size_t more);

size_t blocks_bytes(void);
void blocks_forget(void);
