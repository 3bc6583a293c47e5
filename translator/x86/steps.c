/* The code that logs a block, and the steps that describe it to the replay. */
#include "models/blocks.h"
#include "x86/body.h"
#include "x86/counting.h"

/* --- Loads of the stack pointer --------------------------------------------------------------- */

enum {
    XCHG = 0x87,
    MOV_TO_RM = 0x89,
    MOV_FROM_RM = 0x8b,
    LEA = 0x8d,
    XCHG_RSP = 0x94,
    POP_RSP = 0x5c
};

static bool moves_register(const struct instruction *instruction) {
    return (instruction->opcode == MOV_TO_RM || instruction->opcode == MOV_FROM_RM) &&
           instruction->bytes[instruction->modrm_offset] >= 0xc0;
}

static bool is_add_sub_or_and(uint8_t opcode) {
    return opcode == 0x81 || opcode == 0x83 || opcode <= 0x05 || (opcode >= 0x20 && opcode <= 0x2d);
}

/* Clang makes room for an array by way of another register. */
static bool comes_from_rsp(const struct source_block *block, size_t index, unsigned source) {
    for (const struct instruction *at = &block->instructions[index]; at-- > block->instructions;)
        if (at->registers_written & source && !is_add_sub_or_and(at->opcode))
            return moves_register(at) && at->registers_used & 1U << RSP;
    return false;
}

/* What comes from rsp or the frame pointer is taken not to. */
bool may_switch_stacks(const struct source_block *block, size_t index) {
    const struct instruction *instruction = &block->instructions[index];
    unsigned others = instruction->registers_used & ~(1U << RSP | 1U << RBP);
    if (instruction->kind != KIND_PLAIN || !(instruction->registers_written & 1U << RSP))
        return false;
    if (moves_register(instruction))
        return others && !comes_from_rsp(block, index, others);
    if (instruction->opcode == LEA)
        return others || instruction->is_rip_relative;
    return instruction->opcode == MOV_FROM_RM || instruction->opcode == XCHG ||
           instruction->opcode == XCHG_RSP || (instruction->opcode == POP_RSP && !others);
}

/* --- Entries ---------------------------------------------------------------------------------- */

/* Puts the cursor in a register that `next` overwrites, or else in one that it spills. */
static enum reg load_cursor(struct emitter *emitter, const struct instruction *next) {
    enum reg reg = next->dead_register == NO_REGISTER ? R11 : (enum reg)next->dead_register;
    if (next->dead_register == NO_REGISTER)
        emit_spill(emitter, 1, reg);
    emit_load(emitter, reg, AT_CURSOR);
    return reg;
}

static void note_steps_left(struct emitter *emitter, size_t count) {
    emitter->now.steps_left = (uint8_t)count;
    emit_note(emitter);
    if (emitter->now.spilled[1] != NO_REGISTER)
        emit_unspill(emitter, 1);
}

/*     OPCODE dword [BASE + OFFSET], REGISTER */
static void emit_half(struct emitter *emitter, uint8_t opcode, enum reg base, int32_t offset,
                      unsigned reg) {
    bool is_short = offset == (int8_t)offset;
    if (base >= R8)
        EMIT(emitter, 0x40 | REX_B);
    EMIT(emitter, opcode, (uint8_t)((is_short ? 0x40 : 0x80) | reg << 3 | (base & 7)));
    if ((base & 7) == RSP)
        EMIT(emitter, 0x24);
    emit_bytes(emitter, &offset, is_short ? 1 : sizeof offset);
}

/*     mov CURSOR, gs:[cursor]
 *     mov [CURSOR], esp
 *     mov dword [CURSOR + 4], NUMBER
 *     lea CURSOR, [CURSOR + 8]
 *     mov gs:[cursor], CURSOR
 */
uint8_t *steps_emit_entry(struct emitter *emitter, const struct source_block *block) {
    enum reg cursor = load_cursor(emitter, block->instructions);
    emit_half(emitter, 0x89, cursor, 0, RSP);
    emit_half(emitter, 0xc7, cursor, sizeof(uint32_t), 0);
    emit_32(emitter, 0);
    uint8_t *after_number = emitter->at;
    emit_advance(emitter, cursor, sizeof(uint64_t));
    emit_store(emitter, AT_CURSOR, cursor);
    note_steps_left(emitter, block->count);
    return after_number;
}

/* The trace's entry, which only its steps' words follow, becomes that of the part which has run.
 *
 *     mov CURSOR, gs:[cursor]
 *     mov dword [CURSOR - 8 * WORDS - 4], NUMBER
 */
void steps_emit_exit(struct emitter *emitter, uint32_t number, const struct instruction *next) {
    ASSERT(logs_traces());
    uint32_t part = blocks_shorten(number, emitter->now.steps_left);
    const struct logged_block *block = logged_block(number);
    int32_t offset = -(int32_t)sizeof(uint32_t);
    for (size_t i = 0; i + emitter->now.steps_left < block->count; i++)
        offset -= block->steps[i].words * (int32_t)sizeof(uint64_t);
    emit_half(emitter, 0xc7, load_cursor(emitter, next), offset, 0);
    emit_32(emitter, block_entry_tag(part));
    note_steps_left(emitter, 0);
}

/* --- Steps ------------------------------------------------------------------------------------ */

/* Whether a branch is taken comes from an entry of its own. */
static uint16_t class_of(const struct instruction *instruction) {
    struct tr_class class = {instruction->weights, .operation = instruction->operation};
    class.weights.of[TR_BRANCHES_TAKEN] = 0;
    int number = class_number(&class);
    if (number == NO_CLASS)
        note_flaw(TR_ROWS_LOST);
    return (uint16_t)MAX(number, 0);
}

static enum ending ending_of(const struct source_block *block) {
    switch (block->instructions[block->count - 1].kind) {
    case KIND_CALL:
        return ENDS_IN_CALL;
    case KIND_RETURN:
        return ENDS_IN_RETURN;
    case KIND_SYSCALL:
        return ENDS_IN_SYSCALL;
    default:
        return may_switch_stacks(block, block->count - 1) ? ENDS_IN_STACK_LOAD : ENDS_PLAINLY;
    }
}

uint32_t steps_describe(const struct source_block *block, const uint8_t *words,
                        uint8_t *after_number) {
    struct step steps[TRACE_INSTRUCTIONS];
    for (size_t i = 0; i < block->count; i++) {
        const struct instruction *at = &block->instructions[i];
        steps[i] = (struct step){at->pc, .length = at->length, .words = words[i],
                                 .class = is_exact_profile() ? class_of(at) : 0,
                                 .each = at->amount ? state_intern(&at->weights_each) : 0};
    }
    uint32_t number = blocks_add(steps, block->count, ending_of(block));
    if (number && engine.mode.flags & LOGS_FOR_CORE)
        operations_describe(block, number);
    memcpy(after_number - sizeof number, &(uint32_t){block_entry_tag(number)}, sizeof number);
    return number;
}
