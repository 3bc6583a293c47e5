/* A memory of what Zydis has said, since asking it takes most of the time of a translation. An
 * instruction's shape is its bytes up to any displacement or immediate, and those few bytes decide
 * all that we need to know but the address that it names. */
#pragma once

#include "instruction.h"

/* Where the signed distance to the instruction's target is among its bytes; 0 bytes for none. */
struct distance_field {
    uint8_t offset, bytes;
};

/* Fills in an instruction of which only pc and all its bytes are set, if its shape is known. */
bool shape_recall(struct instruction *instruction);

void shape_remember(const struct instruction *instruction, size_t shape_bytes,
                    struct distance_field distance);
