/* How an instruction forms the address of a memory operand. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct address {
    int8_t base, index; /* or NO_REGISTER */
    uint8_t scale;
    bool uses_fs, is_short;
    int64_t displacement;
};
