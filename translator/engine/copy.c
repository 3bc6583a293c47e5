#include "copy.h"

#include "sigaction_patch.h"

enum { MODRM_DISPLACED = 0x80 };

/* The instruction ends here. Returns where it starts.
 *
 * Should popf have set the trap flag, the first trap comes between two nops, where the program has
 * gone no further. signals.c relies on that. */
static const uint8_t *note_done(struct emitter *emitter, const struct instruction *instruction) {
    const uint8_t *copy = emitter->at - instruction->length;
    if (instruction->amount)
        emitter->now.per_element = state_intern(&instruction->weights_each);
    emit_note_done(emitter, &instruction->weights, end_of(instruction));
    if (instruction->irregular)
        irregular_emit_after(emitter);
    if (instruction->pops_flags)
        EMIT(emitter, 0x90, 0x90);
    return copy;
}

/* Copies it, with another ModRM byte and displacement. */
static const uint8_t *emit_readdressed(struct emitter *emitter,
                                       const struct instruction *instruction, uint8_t modrm,
                                       int32_t displacement) {
    uint8_t *copy = emitter->at + instruction->modrm_offset;
    emit_original(emitter, instruction);
    copy[0] = modrm;
    __builtin_memcpy(copy + 1, &displacement, sizeof displacement);
    return note_done(emitter, instruction);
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
static const uint8_t *emit_far(struct emitter *emitter, const struct instruction *instruction,
                               uint8_t modrm) {
    if (instruction->is_lea) {
        enum reg to = ((modrm & MODRM_REG) >> 3) + (instruction->rex & REX_R ? R8 : 0);
        emit_constant(emitter, to, instruction->target);
        return note_done(emitter, instruction);
    }
    enum reg base = spare_base(instruction);
    emit_spill(emitter, 0, base);
    emit_constant(emitter, base, instruction->target);
    const uint8_t *copy = emit_readdressed(
        emitter, instruction, (uint8_t)(MODRM_DISPLACED | (modrm & MODRM_REG) | (base & 7)), 0);
    emit_unspill(emitter, 0);
    return copy;
}

/*     mov qword gs:[uncounted_frame], 0 */
static void emit_leave_uncounted(struct emitter *emitter) {
    EMIT(emitter, 0x65, 0x48, 0xc7, 0x04, 0x25);
    emit_32(emitter, AT_UNCOUNTED_FRAME);
    emit_32(emitter, 0);
}

static const uint8_t *emit_itself(struct emitter *emitter, const struct instruction *instruction) {
    uint8_t modrm = instruction->bytes[instruction->modrm_offset];
    int64_t distance = emit_distance(emitter, instruction->length, instruction->target);
    if (instruction->is_rip_relative && fits_32_bits(distance))
        return emit_readdressed(emitter, instruction, modrm, (int32_t)distance);
    if (instruction->is_rip_relative)
        return emit_far(emitter, instruction, modrm);
    if (instruction->asks_for_context)
        emit_load(emitter, RAX, AT_SELF);
    else if (instruction->leaves_uncounted)
        emit_leave_uncounted(emitter);
    else if (instruction->is_sigaction_patch)
        EMIT(emitter, SIGACTION_MOVE_BYTES);
    else
        emit_original(emitter, instruction);
    return note_done(emitter, instruction);
}

const uint8_t *emit_copy(struct emitter *emitter, const struct instruction *instruction) {
    if (instruction->amount)
        amount_emit_before(emitter, instruction);
    if (instruction->irregular)
        irregular_emit_before(emitter, instruction);
    const uint8_t *copy = emit_itself(emitter, instruction);
    if (instruction->amount)
        amount_emit_after(emitter, instruction);
    return copy;
}
