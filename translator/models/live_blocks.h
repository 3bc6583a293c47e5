/* The heap blocks that are live. */
#pragma once

#include "core/thread.h"

/* --- Sizes ------------------------------------------------------------------------------------ */

/* Call these under the lock. */

enum { OWNER_BITS = 17, MOST_OWNERS = (1 << OWNER_BITS) - 1 };
#define MOST_BLOCK_BYTES (UINT64_MAX >> OWNER_BITS)

struct live_block {
    uint64_t key; /* its address, or the key of the call that is resizing it; 0 for no block */
    uint64_t bytes : 64 - OWNER_BITS, owner : OWNER_BITS;
};

/* Puts the block in, and gives the one that had its key. False without memory. */
bool live_blocks_put(struct live_block block, struct live_block *replaced);

/* Takes one out, if there is one. */
struct live_block live_blocks_take(uint64_t key);

void live_blocks_prefetch(uint64_t key);

void live_blocks_clear(void);

/* --- Sites ------------------------------------------------------------------------------------ */

/* Where the block at each address was allocated, as a node of the calling-context tree. Threads
 * tell of their calls in any order, and the later stamp wins. Call these without the lock. */

/* Without memory, the block has no site. */
void block_sites_set(uint64_t address, uint64_t bytes, uint64_t stamp, uint32_t site);

/* For the block that starts there. */
void block_sites_clear(uint64_t address, uint64_t stamp);

/* 0 for none. */
uint32_t block_sites_at(uint64_t address);
