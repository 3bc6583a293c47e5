/* The DWARF expressions that unwinding tables use. */
#pragma once

#include "symbols/registers.h"

struct th_operation {
    uint8_t code;
    uint8_t reg; /* for DW_OP_bregx, which stands for all that read a register */
    uint64_t number;
};

struct th_expression_input {
    const struct th_stack_copy *copy;
    const struct th_registers *registers;
    uint64_t frame_address;
};

/* False when it needs a register or memory that is unknown, or an operation that we lack. */
bool th_expression_evaluate(const struct th_operation *operations, size_t count,
                            const struct th_expression_input *input, uint64_t *result);
