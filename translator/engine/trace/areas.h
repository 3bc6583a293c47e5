/* The mappings that samples have fallen in. The process may be gone when the host reads the ledger,
 * so what /proc says of each is written there. */
#pragma once

#include "thread.h"

struct area {
    struct tr_range range;
    uint32_t line;    /* in the ledger; 0 if nothing is known of it */
    bool has_symbols; /* it may have, so that the addresses in it are worth keeping apart */
};

/* Takes the lock. */
struct area area_at(struct tr_seat *seat, uint64_t address);

/* Call it under the lock. */
void areas_forget(struct tr_range changed);

/* Changes whenever an address may have come to mean other code. */
uint32_t areas_epoch(void);
