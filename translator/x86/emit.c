/* Writing machine code, and the states that a signal recovers from.
 *
 * An emitter appends instructions to an arena, and keeps track of what is spilled and which events
 * are yet to be counted. After each change it appends a state, so the arena's states are in address
 * order and cover all of its code. */
#include "x86/emit.h"

#include "x86/links.h"

/* --- States ----------------------------------------------------------------------------------- */

static struct tr_weights interned[UINT8_MAX + 1];
static size_t interned_count = 1;

uint8_t state_intern(const struct tr_weights *weights) {
    size_t number = 0;
    while (number < interned_count && memcmp(&interned[number], weights, sizeof *weights) != 0)
        number++;
    if (number == interned_count && number < LENGTH(interned))
        interned[interned_count++] = *weights;
    ASSERT(number < LENGTH(interned));
    return (uint8_t)number;
}

const struct tr_weights *state_weights(uint8_t number) {
    return &interned[number];
}

/* --- Emitters --------------------------------------------------------------------------------- */

enum { GS = 0x65, REX_W = 0x48 };

void emit_note(struct emitter *emitter) {
    struct arena *arena = emitter->arena;
    const struct situation *now = &emitter->now;
    size_t bytes = arena->state_bytes;
    uint32_t offset = (uint32_t)(emitter->at - arena->start);
    struct state *state = (struct state *)(arena->states.start + arena->states.used - bytes);
    ASSERT(arena->states.used == 0 || state->offset <= offset); /* a signal bisects them */
    if (arena->states.used == 0 || state->offset != offset)
        state = buffer_take(&arena->states, bytes);
    state->offset = offset;
    state->flags = now->flags;
    state->spilled[0] = now->spilled[0];
    state->spilled[1] = now->spilled[1];
    state->per_element = now->per_element;
    state->pc_low = (uint32_t)now->pc;
    state->pc_high = (uint16_t)(now->pc >> 32);
    state->buffer = now->buffer;
    state->stack_bytes = now->stack_bytes;
    state->steps_left = now->steps_left;
    int16_t *correction = state->corrections;
    for (tr_event_set wanted = arena->wanted; wanted; wanted &= wanted - 1)
        *correction++ = now->owed.of[tr_first_event(wanted)];
}

void emit_note_done(struct emitter *emitter, const struct tr_weights *weights, uint64_t pc) {
    emitter->now.pc = pc;
    emitter->now.buffer.words = emitter->logged;
    if (emitter->now.steps_left)
        emitter->now.steps_left--;
    weights_add(&emitter->now.owed, weights, 1);
    emit_note(emitter);
}

void emit_note_clean(struct emitter *emitter, uint64_t pc) {
    emitter->now = (struct situation){.pc = pc, .spilled = {NO_REGISTER, NO_REGISTER}};
    emit_note(emitter);
}

void emit_32(struct emitter *emitter, uint32_t value) {
    __builtin_memcpy(emitter->at, &value, sizeof value);
    emitter->at += sizeof value;
}

void emit_64(struct emitter *emitter, uint64_t value) {
    emit_32(emitter, (uint32_t)value);
    emit_32(emitter, (uint32_t)(value >> 32));
}

void emit_padding(struct emitter *emitter, size_t bytes) {
    static const uint8_t nops[8][8] = {{0x90},
                                       {0x66, 0x90},
                                       {0x0f, 0x1f, 0x00},
                                       {0x0f, 0x1f, 0x40, 0},
                                       {0x0f, 0x1f, 0x44, 0, 0},
                                       {0x66, 0x0f, 0x1f, 0x44, 0, 0},
                                       {0x0f, 0x1f, 0x80, 0, 0, 0, 0},
                                       {0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0}};
    for (size_t length; (length = MIN(bytes, LENGTH(nops))) > 0; bytes -= length)
        emit_bytes(emitter, nops[length - 1], length);
}

static void emit_thread_move(struct emitter *emitter, uint8_t opcode, enum reg reg,
                             uint32_t offset) {
    EMIT(emitter, GS, REX_W | (reg >= R8 ? REX_R : 0), opcode, (uint8_t)((reg & 7) << 3 | 4), 0x25);
    emit_32(emitter, offset);
}

void emit_load(struct emitter *emitter, enum reg reg, uint32_t offset) {
    emit_thread_move(emitter, 0x8b, reg, offset);
}

void emit_store(struct emitter *emitter, uint32_t offset, enum reg reg) {
    emit_thread_move(emitter, 0x89, reg, offset);
}

void emit_store_constant(struct emitter *emitter, uint32_t offset, const void *bytes,
                         size_t count) {
    for (uint32_t done = 0; done < count; done += sizeof(uint32_t)) {
        EMIT(emitter, GS, 0xc7, 0x04, 0x25);
        emit_32(emitter, offset + done);
        emit_bytes(emitter, (const char *)bytes + done, sizeof(uint32_t));
    }
}

void emit_constant(struct emitter *emitter, enum reg reg, uint64_t value) {
    EMIT(emitter, REX_W | (reg >= R8 ? REX_B : 0), (uint8_t)(0xb8 | (reg & 7)));
    emit_64(emitter, value);
}

void emit_advance(struct emitter *emitter, enum reg reg, int32_t amount) {
    bool is_short = amount == (int8_t)amount;
    EMIT(emitter, REX_W | (reg >= R8 ? REX_R | REX_B : 0), 0x8d,
         (uint8_t)((is_short ? 0x40 : 0x80) | (reg & 7) << 3 | (reg & 7)));
    if ((reg & 7) == RSP)
        EMIT(emitter, 0x24);
    if (is_short)
        EMIT(emitter, (uint8_t)amount);
    else
        emit_32(emitter, (uint32_t)amount);
}

void emit_spill(struct emitter *emitter, size_t spill, enum reg reg) {
    ASSERT(emitter->now.spilled[spill] == NO_REGISTER);
    emit_store(emitter, spill ? AT_SPILL_2 : AT_SPILL, reg);
    emitter->now.spilled[spill] = (int8_t)reg;
    emit_note(emitter);
}

void emit_unspill(struct emitter *emitter, size_t spill) {
    ASSERT(emitter->now.spilled[spill] != NO_REGISTER);
    emit_load(emitter, (enum reg)emitter->now.spilled[spill], spill ? AT_SPILL_2 : AT_SPILL);
    emitter->now.spilled[spill] = NO_REGISTER;
    emit_note(emitter);
}

/*     lahf
 *     seto al
 *     mov gs:[saved_flags], rax
 */
void emit_save_flags(struct emitter *emitter) {
    ASSERT(emitter->now.spilled[0] == RAX);
    EMIT(emitter, 0x9f, 0x0f, 0x90, 0xc0);
    emit_store(emitter, AT_SAVED_FLAGS, RAX);
    emitter->now.flags |= STATE_FLAGS_SAVED;
    emit_note(emitter);
}

/*     mov rax, gs:[saved_flags]
 *     add al, 127           ; overflows if al is 1
 *     sahf
 */
void emit_restore_flags(struct emitter *emitter) {
    ASSERT(emitter->now.spilled[0] == RAX && emitter->now.flags & STATE_FLAGS_SAVED);
    emit_load(emitter, RAX, AT_SAVED_FLAGS);
    EMIT(emitter, 0x04, 0x7f, 0x9e);
    emitter->now.flags &= (uint8_t)~STATE_FLAGS_SAVED;
    emit_note(emitter);
}

void emit_jump(struct emitter *emitter, const void *code) {
    int64_t distance = emit_distance(emitter, 5, (uint64_t)code);
    if (fits_32_bits(distance)) {
        EMIT(emitter, 0xe9);
        emit_32(emitter, (uint32_t)distance);
    } else {
        EMIT(emitter, 0xff, 0x25, 0, 0, 0, 0); /* jmp [rip + PADDING] */
        uint8_t *after = emitter->at;
        emit_padding(emitter, -(uint64_t)after % sizeof(uint64_t));
        patch_32(after, emitter->at);
        emit_64(emitter, (uint64_t)code);
    }
}

/* Code that is changed while other threads run it must be fetched in one piece. */
enum { FETCH_BYTES = 32, JUMP_BYTES = 5 };

bool can_divert(const uint8_t *code, const uint8_t *near) {
    enum { SLACK = 1 << 20 };
    return (uint64_t)code % FETCH_BYTES + JUMP_BYTES <= FETCH_BYTES &&
           fits_32_bits(near - code + SLACK) && fits_32_bits(near - code - SLACK);
}

void divert(uint8_t *code, const uint8_t *target) {
    ASSERT((uint64_t)code % FETCH_BYTES + JUMP_BYTES <= FETCH_BYTES);
    ASSERT(fits_32_bits(target - code - JUMP_BYTES));
    size_t before =
        (uint64_t)code % FETCH_BYTES >= sizeof(uint64_t) ? sizeof(uint64_t) - JUMP_BYTES : 0;
    uint8_t bytes[sizeof(uint64_t)];
    int32_t offset = (int32_t)(target - code - JUMP_BYTES);
    uint64_t word;
    __builtin_memcpy(bytes, code - before, sizeof bytes);
    bytes[before] = 0xe9;
    __builtin_memcpy(bytes + before + 1, &offset, sizeof offset);
    __builtin_memcpy(&word, bytes, sizeof word);
    __asm__ volatile("movq %1, %0" : "=m"(*(uint8_t(*)[8])(code - before)) : "r"(word) : "memory");
}

/* A stub has no state of its own, so the registers must be the program's by then. */
uint32_t emit_exit(struct emitter *emitter, int condition, uint64_t pc) {
    ASSERT(emitter->now.spilled[0] == NO_REGISTER && emitter->now.spilled[1] == NO_REGISTER);
    ASSERT(!emitter->now.buffer.registers && !emitter->now.stack_bytes);
    size_t place = ((uint64_t)emitter->at + (condition == ALWAYS ? 1 : 2)) % FETCH_BYTES;
    if (place + sizeof(int32_t) > FETCH_BYTES)
        emit_padding(emitter, FETCH_BYTES - place);
    if (condition == ALWAYS)
        EMIT(emitter, 0xe9);
    else
        EMIT(emitter, 0x0f, (uint8_t)(0x80 | condition));
    ASSERT((uint64_t)emitter->at % FETCH_BYTES + sizeof(int32_t) <= FETCH_BYTES);
    emitter->at += sizeof(int32_t);
    return link_new(emitter->arena, emitter->at - sizeof(int32_t), pc);
}

void emit_branch(struct emitter *emitter, int condition, uint64_t pc) {
    uint32_t link = emit_exit(emitter, condition, pc);
    if (pc && !emitter->is_unlinked) /* 0 is a call of a missing weak function */
        link_join(block_get(pc), link);
}
