#include "copy.h"

enum { MODRM_DISPLACED = 0x80 };

static void note_done(struct emitter *emitter, const struct instruction *instruction) {
    if (instruction->amount)
        emitter->now.per_element = state_intern(&instruction->weights_each);
    emit_note_done(emitter, &instruction->weights, end_of(instruction));
}

/* Copies it, with another ModRM byte and displacement. */
static void emit_readdressed(struct emitter *emitter, const struct instruction *instruction,
                             uint8_t modrm, int32_t displacement) {
    uint8_t *copy = emitter->at + instruction->modrm_offset;
    emit_original(emitter, instruction);
    copy[0] = modrm;
    __builtin_memcpy(copy + 1, &displacement, sizeof displacement);
    note_done(emitter, instruction);
}

/* One that the instruction does not use, and that its prefixes can name as they are. */
static enum reg spare_base(const struct instruction *instruction) {
    static const enum reg choices[] = {RSI, RDI, RBP, RBX};
    unsigned high = instruction->rex & REX_B ? R8 : 0;
    size_t i = 0;
    while (i + 1 < LENGTH(choices) && instruction->registers_used & 1U << (choices[i] + high))
        i++;
    return choices[i] + high;
}

/*     spill BASE
 *     mov BASE, ADDRESS
 *     (the instruction, with [BASE] for its operand)
 *     unspill BASE
 */
static void emit_far(struct emitter *emitter, const struct instruction *instruction,
                     uint8_t modrm) {
    if (instruction->is_lea) {
        enum reg to = ((modrm & MODRM_REG) >> 3) + (instruction->rex & REX_R ? R8 : 0);
        emit_constant(emitter, to, instruction->target);
        note_done(emitter, instruction);
        return;
    }
    enum reg base = spare_base(instruction);
    emit_spill(emitter, 0, base);
    emit_constant(emitter, base, instruction->target);
    emit_readdressed(emitter, instruction,
                     (uint8_t)(MODRM_DISPLACED | (modrm & MODRM_REG) | (base & 7)), 0);
    emit_unspill(emitter, 0);
}

void emit_copy(struct emitter *emitter, const struct instruction *instruction) {
    if (instruction->amount)
        amount_emit_before(emitter, instruction);
    uint8_t modrm = instruction->bytes[instruction->modrm_offset];
    int64_t distance = emit_distance(emitter, instruction->length, instruction->target);
    if (instruction->asks_for_seat) {
        emit_load(emitter, RAX, AT_SELF);
        note_done(emitter, instruction);
    } else if (!instruction->is_rip_relative) {
        emit_original(emitter, instruction);
        note_done(emitter, instruction);
    } else if (fits_32_bits(distance)) {
        emit_readdressed(emitter, instruction, modrm, (int32_t)distance);
    } else {
        emit_far(emitter, instruction, modrm);
    }
    if (instruction->amount)
        amount_emit_after(emitter, instruction);
}

/*         spill rcx, rax
 *         mov rax, PC
 *     then, for each piece of up to four bytes, aligned in case the program checks alignment:
 *         mov ecx, [rax + OFFSET]
 *         lea ecx, [rcx - EXPECTED]
 *         jrcxz next
 *         jmp changed
 *     next:
 *         unspill rax, rcx
 *
 * `changed` comes before all this. It unspills, and goes to a newer translation. */
uint32_t emit_check(struct emitter *emitter, uint64_t pc, const uint8_t *bytes, size_t count) {
    emit_spill(emitter, 0, RCX);
    emit_spill(emitter, 1, RAX);
    struct situation spilled = emitter->now;
    EMIT(emitter, 0xeb, 0);
    uint8_t *changed = emitter->at;
    emit_unspill(emitter, 1);
    emit_unspill(emitter, 0);
    uint32_t way_out = emit_exit(emitter, ALWAYS, pc);
    emit_land_short(emitter, changed);

    emitter->now = spilled;
    emit_note(emitter);
    emit_constant(emitter, RAX, pc);
    for (size_t offset = 0, width = 0; offset < count; offset += width) {
        for (width = sizeof(uint32_t); (pc + offset) % width || offset + width > count;)
            width /= 2;
        uint32_t expected = 0;
        memcpy(&expected, bytes + offset, width);
        if (width == sizeof(uint32_t))
            EMIT(emitter, 0x8b, 0x88);
        else
            EMIT(emitter, 0x0f, width == 1 ? 0xb6 : 0xb7, 0x88);
        emit_32(emitter, (uint32_t)offset);
        EMIT(emitter, 0x8d, 0x89);
        emit_32(emitter, -expected);
        EMIT(emitter, 0xe3, 5);
        emit_jump(emitter, changed);
    }
    emit_unspill(emitter, 1);
    emit_unspill(emitter, 0);
    return way_out;
}
