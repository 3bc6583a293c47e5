/* The heap blocks that are live. Call these under the lock, but for the last. */
#pragma once

#include "core/thread.h"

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

/* Gives some memory a site's number, or 0 for none. Without memory it gets none. */
void live_blocks_mark(uint64_t address, uint64_t bytes, uint32_t site);

uint32_t live_blocks_site_at(uint64_t address);
