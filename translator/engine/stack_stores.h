/* Finds the stores of a block that stay near where rsp or rbp pointed at its start. One test of
 * that register then shows that none of them can change the block's own code. */
#pragma once

#include "instruction.h"

enum { STACK_REACH = 256 << 10 };

/* Each is the bit of the register that it is near, as that was at the start; or 0. */
struct stack_stores {
    uint16_t rsp, rbp;
    uint16_t last_base; /* where the last instruction stored */
};

#define STACK_STORES_AT_START                                                                      \
    { .rsp = 1U << RSP, .rbp = 1U << RBP }

/* Takes the block's instructions in order, and no more than 100 of them. */
void stack_stores_follow(struct stack_stores *stores, const struct instruction *instruction);
