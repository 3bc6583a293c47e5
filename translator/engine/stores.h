/* Code that may change may do so to its very next instruction, so a check covers it only up to a
 * store. But most stores go to an address that follows from the registers at the block's start. The
 * check can test that address instead, and so cover what comes after. */
#pragma once

#include "address.h"
#include "instruction.h"

/* No store is further than half of this from its address, and a block is shorter than the rest. */
enum { STORE_REACH = 256 << 10, STORE_ADDRESSES = 4 };

struct stores {
    size_t count;
    struct address addresses[STORE_ADDRESSES];
    int8_t origins[REGISTERS]; /* the register whose first value each has, or NO_REGISTER */
};

void stores_begin(struct stores *stores);

/* Takes a block's instructions in order, and no more than a hundred of them. */
void stores_follow(struct stores *stores, const struct instruction *instruction);

/* Adds the address of a store that is to be followed next. False if it cannot be told. */
bool stores_add(struct stores *stores, const struct instruction *store);
