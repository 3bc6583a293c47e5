/* A memory of what Zydis has said, since asking it takes most of the time of a translation. An
 * instruction's shape is its bytes up to any displacement or immediate, and those few bytes decide
 * all that we need to know but the address that it names. */
#pragma once

#include "instruction.h"

/* Where the signed distance to the instruction's target is among its bytes; 0 bytes for none. */
struct distance_field {
    uint8_t offset, bytes;
};

/* Fills in the instruction at `pc`, if its shape is known. 16 bytes must be readable there. */
bool shape_recall(struct instruction *instruction, uint64_t pc);

void shape_remember(const struct instruction *instruction, size_t shape_bytes,
                    struct distance_field distance);
