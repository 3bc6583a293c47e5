#include "symbols/expression.h"

#include <dwarf.h>

enum { DEEPEST_STACK = 16 };

static bool operand(const struct th_operation *operation, const struct th_expression_input *input,
                    uint64_t *value) {
    if (operation->code == DW_OP_bregx) {
        if (operation->reg == REGISTER_PC)
            *value = input->registers->pc;
        else if (!th_register_get(input->registers, operation->reg, value))
            return false;
        *value += operation->number;
    } else {
        *value = operation->code == DW_OP_call_frame_cfa ? input->frame_address : operation->number;
    }
    return true;
}

static bool combine(uint8_t code, uint64_t *left, uint64_t right) {
    switch (code) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_or:
        *left |= right;
        return true;
    case DW_OP_shl:
        *left = right < 64 ? *left << right : 0;
        return true;
    case DW_OP_shr:
        *left = right < 64 ? *left >> right : 0;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    case DW_OP_drop:
        return true;
    default:
        return false;
    }
}

bool th_expression_evaluate(const struct th_operation *operations, size_t count,
                            const struct th_expression_input *input, uint64_t *result) {
    uint64_t stack[DEEPEST_STACK];
    size_t depth = 0;
    for (const struct th_operation *next = operations; next < operations + count; next++) {
        switch (next->code) {
        case DW_OP_bregx:
        case DW_OP_constu:
        case DW_OP_call_frame_cfa:
            if (depth == DEEPEST_STACK || !operand(next, input, &stack[depth++]))
                return false;
            break;
        case DW_OP_plus_uconst:
            if (depth == 0)
                return false;
            stack[depth - 1] += next->number;
            break;
        case DW_OP_deref:
            if (depth == 0 || !th_stack_word(input->copy, stack[depth - 1], &stack[depth - 1]))
                return false;
            break;
        default:
            if (depth < 2 || !combine(next->code, &stack[depth - 2], stack[depth - 1]))
                return false;
            depth--;
        }
    }
    if (depth > 0)
        *result = stack[depth - 1];
    return depth > 0;
}
