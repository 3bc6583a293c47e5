#include "symbols/rule.h"

#include "symbols/debug.h"
#include "symbols/go.h"

#include <dwarf.h>
#include <stdlib.h>

/* ---- Expressions ----
 * The DWARF expressions that unwinding tables use. */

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

/* False when it needs a register or memory that is unknown, or an operation that we lack. */
static bool expression_evaluate(const struct th_operation *operations, size_t count,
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

/* ---- Rules ----
 * libdw runs a function's whole table program for each question, so its answers are kept. */

enum { SLOT_BITS = 15, MOST_OPERATIONS = 255 };

/* How to get one register. Without operations, it is at `offset` from the frame's address. */
struct recovery {
    uint8_t number, first, count;
    bool is_value; /* the operations give the value, and not its address */
    int32_t offset;
};

struct th_rule {
    struct th_place place;
    enum th_rule_kind kind;
    uint8_t return_register;
    uint8_t frame_operations; /* the first so many give the frame's address */
    uint8_t operation_count, recovery_count;
    struct recovery recoveries[REGISTER_COUNT];
    struct th_operation operations[];
};

static struct th_operation simplified(const Dwarf_Op *op) {
    uint8_t code = op->atom;
    if (code >= DW_OP_breg0 && code <= DW_OP_breg31)
        return (struct th_operation){DW_OP_bregx, (uint8_t)(code - DW_OP_breg0), op->number};
    if (code == DW_OP_bregx || code == DW_OP_regx)
        return (struct th_operation){DW_OP_bregx, (uint8_t)MIN(op->number, UINT8_MAX),
                                     code == DW_OP_bregx ? op->number2 : 0};
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31)
        return (struct th_operation){DW_OP_constu, 0, code - DW_OP_lit0};
    if (code >= DW_OP_const1u && code <= DW_OP_consts)
        code = DW_OP_constu;
    return (struct th_operation){code, 0, op->number};
}

/* Returns how many it added. Too many become one that fails. */
static uint8_t add_operations(struct th_rule *rule, const Dwarf_Op *ops, size_t count) {
    if (rule->operation_count + count + REGISTER_COUNT > MOST_OPERATIONS) {
        rule->operations[rule->operation_count++] = (struct th_operation){.code = DW_OP_nop};
        return 1;
    }
    for (size_t i = 0; i < count; i++)
        rule->operations[rule->operation_count++] = simplified(&ops[i]);
    return (uint8_t)count;
}

static void add_recovery(struct th_rule *rule, int number, const Dwarf_Op *ops, size_t count) {
    struct recovery *recovery = &rule->recoveries[rule->recovery_count++];
    *recovery = (struct recovery){.number = (uint8_t)number, .first = rule->operation_count};
    if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst &&
        (int64_t)ops[1].number == (int32_t)ops[1].number) {
        recovery->offset = (int32_t)ops[1].number;
        return;
    }
    bool is_marked = count > 1 && ops[count - 1].atom == DW_OP_stack_value;
    recovery->is_value = is_marked || ops[0].atom == DW_OP_regx;
    recovery->count = add_operations(rule, ops, count - is_marked);
}

/* libdw's idea of which registers a call preserves is not used: it mistakes rax for rbx. */
static void compile(Dwarf_Frame *frame, struct th_rule *rule) {
    bool is_signal;
    int return_register = th_dw.dwarf_frame_info(frame, NULL, NULL, &is_signal);
    Dwarf_Op room[3], *ops;
    size_t count;
    if (return_register < 0 || return_register >= REGISTER_COUNT ||
        th_dw.dwarf_frame_cfa(frame, &ops, &count))
        return;
    rule->kind = is_signal ? RULE_SIGNAL : RULE_CALL;
    rule->return_register = (uint8_t)return_register;
    rule->frame_operations = add_operations(rule, ops, count);
    for (int number = 0; number < REGISTER_COUNT; number++) {
        if (th_dw.dwarf_frame_register(frame, number, room, &ops, &count))
            add_recovery(rule, number, &(Dwarf_Op){.atom = DW_OP_nop}, 1);
        else if (count > 0)
            add_recovery(rule, number, ops, count);
        else if (ops && number == return_register) /* "undefined" */
            rule->kind = RULE_OUTERMOST;
    }
}

static Dwarf_Frame *frame_at(struct th_image *image, uint64_t address) {
    Dwarf_Frame *frame;
    if (!image->frames)
        image->frames = th_dw.dwarf_getcfi_elf(image->file.elf);
    if (image->frames && th_dw.dwarf_cfi_addrframe(image->frames, address, &frame) == 0)
        return frame;
    Dwarf_CFI *more = th_debug_has_section(image, ".debug_frame")
                          ? th_dw.dwarf_getcfi(th_debug_dwarf(image))
                          : NULL;
    return more && th_dw.dwarf_cfi_addrframe(more, address, &frame) == 0 ? frame : NULL;
}

/* Go's own table also tells where stacks end and switch, which its .debug_frame does not. The frame
 * pointer is kept just below the return address. Go preserves no other register. */
static bool compile_go(struct th_image *image, struct th_rule *rule) {
    struct th_go_frame frame;
    if (OWN_MACHINE != (int)EM_X86_64 || !th_go_frame(image, rule->place.address, &frame))
        return false;
    Dwarf_Op address = {.atom = DW_OP_breg0 + REGISTER_SP, .number = frame.bytes + 8};
    if (frame.switches_stacks)
        address.atom = DW_OP_nop; /* which fails */
    rule->kind = frame.is_outermost ? RULE_OUTERMOST : RULE_CALL;
    rule->return_register = REGISTER_RETURN;
    rule->frame_operations = add_operations(rule, &address, 1);
    rule->recoveries[rule->recovery_count++] =
        (struct recovery){.number = REGISTER_RETURN, .offset = -8};
    if (frame.bytes)
        rule->recoveries[rule->recovery_count++] =
            (struct recovery){.number = REGISTER_FP, .offset = -16};
    return true;
}

static struct th_rule *read_rule(struct th_image *image, struct th_place place) {
    struct th_rule *rule = malloc(sizeof *rule + MOST_OPERATIONS * sizeof *rule->operations);
    if (!rule)
        return NULL;
    *rule = (struct th_rule){.place = place};
    Dwarf_Frame *frame = compile_go(image, rule) ? NULL : frame_at(image, place.address);
    if (frame)
        compile(frame, rule);
    free(frame);
    struct th_rule *smaller =
        realloc(rule, sizeof *rule + rule->operation_count * sizeof *rule->operations);
    return smaller ? smaller : rule;
}

const struct th_rule *th_rules_find(struct th_rules *rules, struct th_image *image,
                                    struct th_place place) {
    if (!rules->slots && !(rules->slots = calloc(1 << SLOT_BITS, sizeof(struct th_rule *))))
        return NULL;
    uint64_t hash = (place.address + ((uint64_t)place.module << 32)) * UINT64_C(0x9e3779b97f4a7c15);
    struct th_rule **slot = &rules->slots[hash >> (64 - SLOT_BITS)];
    if (*slot && (*slot)->place.address == place.address && (*slot)->place.module == place.module)
        return *slot;
    if (image->header.e_machine != OWN_MACHINE || !th_image_is_intact(image))
        return NULL;
    free(*slot);
    return *slot = read_rule(image, place);
}

void th_rules_clear(struct th_rules *rules) {
    for (size_t i = 0; rules->slots && i < 1 << SLOT_BITS; i++)
        free(rules->slots[i]);
    free(rules->slots);
}

enum th_rule_kind th_rule_kind(const struct th_rule *rule) {
    return rule->kind;
}

/* After a step by frame pointer on arm64, the stack pointer is unknown. But a function that saves
 * a frame record points its frame pointer there. */
static bool frame_address_by_record(const struct th_rule *rule, const struct th_registers *callee,
                                    uint64_t *address) {
    const struct recovery *end = rule->recoveries + rule->recovery_count;
    for (const struct recovery *saved = rule->recoveries; saved + 1 < end; saved++) {
        if (saved[0].number == REGISTER_FP && saved[1].number == REGISTER_RETURN &&
            !saved[0].count && !saved[1].count && saved[1].offset - 8L == saved[0].offset &&
            th_register_get(callee, REGISTER_FP, address)) {
            *address -= saved[0].offset;
            return true;
        }
    }
    return false;
}

static bool recover(const struct th_rule *rule, const struct recovery *recovery,
                    const struct th_expression_input *input, uint64_t *value) {
    *value = input->frame_address + recovery->offset;
    if (recovery->count &&
        !expression_evaluate(rule->operations + recovery->first, recovery->count, input, value))
        return false;
    if (recovery->is_value)
        return true;
    /* GCC's tables do not say when an epilogue has popped a register. It shows as a slot below the
     * stack, or as one that is found through the caller's frame pointer. */
    const struct th_registers *callee = input->registers;
    bool is_popped =
        *value < callee->values[REGISTER_SP] || (recovery->count && *value >= input->frame_address);
    if (callee->is_interrupted && rule->kind == RULE_CALL && is_popped &&
        PRESERVED_REGISTERS >> recovery->number & 1)
        return th_register_get(callee, recovery->number, value);
    return th_stack_word(input->copy, *value, value);
}

bool th_rule_apply(const struct th_rule *rule, const struct th_stack_copy *copy,
                   const struct th_registers *callee, struct th_registers *caller) {
    struct th_expression_input input = {copy, callee, 0};
    bool has_sp = callee->known >> REGISTER_SP & 1;
    if (!expression_evaluate(rule->operations, rule->frame_operations, &input,
                             &input.frame_address) &&
        (has_sp || !frame_address_by_record(rule, callee, &input.frame_address)))
        return false;
    *caller = *callee;
    caller->is_interrupted = rule->kind == RULE_SIGNAL;
    caller->known &= PRESERVED_REGISTERS | UINT64_C(1) << rule->return_register;
    th_register_set(caller, REGISTER_SP, input.frame_address);
    for (size_t i = 0; i < rule->recovery_count; i++) {
        const struct recovery *recovery = &rule->recoveries[i];
        uint64_t value;
        if (recover(rule, recovery, &input, &value))
            th_register_set(caller, recovery->number, value);
        else
            caller->known &= ~(UINT64_C(1) << recovery->number);
    }
    if (!th_register_get(caller, rule->return_register, &caller->pc))
        return false;
    caller->pc &= CODE_ADDRESS_BITS;
    caller->known &= ~(UINT64_C(1) << rule->return_register); /* the call overwrote it */
    return true;
}
