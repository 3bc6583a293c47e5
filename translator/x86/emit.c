/* Writing machine code, and the states that a signal recovers from.
 *
 * An emitter appends instructions to an arena, and keeps track of what is spilled and which events
 * are yet to be counted. After each change it appends a state, so the arena's states are in address
 * order and cover all of its code. Of two at one address, the later holds. */
#include "x86/emit.h"

#include "x86/links.h"

#include <emmintrin.h>

/* --- States ----------------------------------------------------------------------------------- */

static struct tr_weights interned[UINT8_MAX + 1];
static size_t interned_count = 1;

uint8_t state_intern(const struct tr_weights *weights) {
    size_t number = 0;
    while (number < interned_count && !weights_are_equal(&interned[number], weights))
        number++;
    if (number == interned_count && number < LENGTH(interned))
        interned[interned_count++] = *weights;
    ASSERT(number < LENGTH(interned));
    if (number) /* another process has other numbers */
        draft_refuse();
    return (uint8_t)number;
}

const struct tr_weights *state_weights(uint8_t number) {
    return &interned[number];
}

/* There are more states than instructions, and few are ever looked at. So a fragment's are packed,
 * and must be read from its first. Each starts with a byte that says which parts follow, and a part
 * that is left out is as in a clean state. Then come the steps of the code and of the pc from the
 * state before, a byte each unless it says otherwise. */
enum {
    HAS_FAR_PC = 1, /* its step has 32 bits */
    HAS_SPILLS = 2, /* the situation's fields from `flags` */
    HAS_CURSOR = 4, /* those from `buffer` */
    HAS_OWED = 8,   /* a byte for each event, up to the last that is wanted */
    IS_WHOLE = 16,  /* nothing is packed: a struct whole_state follows */
};

/* The pc is a step here too. */
struct whole_state {
    uint32_t code_step;
    struct situation situation;
};

/* Where a fragment's states start. */
struct state_run {
    uint32_t code, position; /* offsets in the arena, and in its states */
    uint64_t pc;
};

#define CLEAN(address) ((struct situation){address, .spilled = {NO_REGISTER, NO_REGISTER}})

static size_t owed_bytes(const struct arena *arena) {
    return 64 - (size_t)__builtin_clzll(arena->wanted | 1);
}

bool states_reserve(struct arena *arena) {
    return buffer_reserve(&arena->states, FRAGMENT_STATES * (1 + sizeof(struct whole_state))) &&
           buffer_reserve(&arena->state_runs, sizeof(struct state_run));
}

bool states_prepare(struct arena *arena, size_t fragments, size_t bytes) {
    return buffer_prepare(&arena->states, bytes) &&
           buffer_prepare(&arena->state_runs, fragments * sizeof(struct state_run));
}

void states_begin(struct arena *arena, const uint8_t *code, uint64_t pc) {
    *(struct state_run *)buffer_take(&arena->state_runs, sizeof(struct state_run)) =
        (struct state_run){(uint32_t)(code - arena->start), (uint32_t)arena->states.used, pc};
}

/* Writes all `bytes`, but keeps only `kept` of them. */
INLINE uint8_t *put(uint8_t *to, const void *from, size_t bytes, size_t kept) {
    __builtin_memcpy(to, from, bytes);
    return to + kept;
}

static __attribute__((noinline)) void add_whole(struct buffer *states, const struct situation *now,
                                                size_t code_step, int64_t pc_step) {
    struct whole_state whole;
    memset(&whole, 0, sizeof whole);
    whole.code_step = (uint32_t)code_step;
    whole.situation = *now;
    whole.situation.pc = (uint64_t)pc_step;
    *(uint8_t *)buffer_take(states, 1) = IS_WHOLE;
    memcpy(buffer_take(states, sizeof whole), &whole, sizeof whole);
}

INLINE bool is_zero(__m128i bytes) {
    return _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) == UINT16_MAX;
}

INLINE bool fits_bytes(weight_lanes low, weight_lanes high) {
    return is_zero((__m128i)(((low + 128) | (high + 128)) >> 8));
}

/* `now` is the emitter's, or a copy. The usual way has no branch, since the processor could not
 * predict them. */
INLINE void add_state(struct emitter *emitter, const struct situation *now) {
    enum { NO_SPILLS = -0x10000 };
    struct arena *arena = emitter->arena;
    if (!emitter->noted_at)
        states_begin(arena, emitter->noted_at = emitter->at, emitter->noted_pc = now->pc);
    ASSERT(emitter->noted_at <= emitter->at);
    size_t code_step = (size_t)(emitter->at - emitter->noted_at);
    int64_t pc_step = (int64_t)(now->pc - emitter->noted_pc);
    emitter->noted_at = emitter->at;
    emitter->noted_pc = now->pc;

    const weight_lanes *lanes = (const weight_lanes *)now->owed.of;
    __m128i owed = _mm_packs_epi16((__m128i)lanes[0], (__m128i)lanes[1]);
    if (code_step > UINT8_MAX || !fits_32_bits(pc_step) || !fits_bytes(lanes[0], lanes[1])) {
        add_whole(&arena->states, &emitter->now, code_step, pc_step);
        return;
    }
    int32_t spills;
    uint64_t cursor;
    __builtin_memcpy(&spills, &now->flags, sizeof spills);
    __builtin_memcpy(&cursor, &now->buffer, sizeof cursor);
    size_t is_far = pc_step != (int8_t)pc_step, has_spills = spills != NO_SPILLS,
           has_cursor = cursor != 0, has_owed = !is_zero(owed);
    size_t kept_owed = has_owed * owed_bytes(arena);
    uint8_t *start = (uint8_t *)arena->states.start + arena->states.used, *to = start;
    *to++ = (uint8_t)(is_far * HAS_FAR_PC + has_spills * HAS_SPILLS + has_cursor * HAS_CURSOR +
                      has_owed * HAS_OWED);
    *to++ = (uint8_t)code_step;
    to = put(to, &pc_step, sizeof(int32_t), 1 + 3 * is_far);
    to = put(to, &spills, sizeof spills, has_spills * sizeof spills);
    to = put(to, &cursor, sizeof cursor, has_cursor * sizeof cursor);
    to = put(to, &owed, sizeof owed, kept_owed);
    buffer_take(&arena->states, (size_t)(to - start));
}

static const int8_t *take(const int8_t *from, void *to, size_t bytes) {
    memcpy(to, from, bytes);
    return from + bytes;
}

/* Returns where the next one starts. */
static const int8_t *unpack(const struct arena *arena, const int8_t *from,
                            struct whole_state *state) {
    int8_t parts = *from++;
    if (parts & IS_WHOLE)
        return take(from, state, sizeof *state);
    state->code_step = (uint8_t)*from++;
    int32_t pc_step = (int32_t)*from;
    from = parts & HAS_FAR_PC ? take(from, &pc_step, sizeof pc_step) : from + 1;
    state->situation = CLEAN((uint64_t)pc_step);
    if (parts & HAS_SPILLS)
        from = take(from, &state->situation.flags, sizeof(int32_t));
    if (parts & HAS_CURSOR)
        from = take(from, &state->situation.buffer, sizeof(uint64_t));
    for (size_t i = 0; parts & HAS_OWED && i < owed_bytes(arena); i++)
        state->situation.owed.of[i] = (int16_t)*from++;
    return from;
}

struct situation state_at(const struct arena *arena, uint64_t address) {
    const struct state_run *runs = (const struct state_run *)arena->state_runs.start;
    size_t count = arena->state_runs.used / sizeof *runs, low = 0, high = count;
    uint64_t wanted = address - (uint64_t)arena->start;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(runs[middle].code <= wanted ? &low : &high) = middle;
    }
    const int8_t *states = (const int8_t *)arena->states.start,
                 *end = states + (high < count ? runs[high].position : arena->states.used);
    struct situation found = CLEAN(runs[low].pc);
    uint64_t offset = runs[low].code;
    for (const int8_t *at = states + runs[low].position; at < end;) {
        struct whole_state next;
        at = unpack(arena, at, &next);
        if ((offset += next.code_step) > wanted)
            break;
        next.situation.pc += found.pc;
        found = next.situation;
    }
    return found;
}

/* --- Emitters --------------------------------------------------------------------------------- */

enum { GS = 0x65, REX_W = 0x48 };

void emit_note(struct emitter *emitter) {
    add_state(emitter, &emitter->now);
}

void emit_note_done(struct emitter *emitter, const struct tr_weights *weights, uint64_t pc) {
    emitter->now.pc = pc;
    if (emitter->now.buffer.words != emitter->logged)
        emitter->now.buffer.words = emitter->logged;
    if (emitter->now.steps_left)
        emitter->now.steps_left--;
    weights_add(&emitter->now.owed, weights, 1);
    add_state(emitter, &emitter->now);
}

void emit_note_clean(struct emitter *emitter, uint64_t pc) {
    emitter->now = CLEAN(pc);
    add_state(emitter, &CLEAN(pc));
}

/* False if it is out of reach. It has been copied from `pc` to `copy`. */
static bool aim_again(uint8_t *copy, const struct instruction *model, uint64_t pc) {
    int32_t displacement;
    uint8_t *after = copy + model->modrm_offset + 1 + sizeof displacement;
    __builtin_memcpy(&displacement, after - sizeof displacement, sizeof displacement);
    uint64_t target = pc + (uint64_t)(after - copy) + (uint64_t)displacement;
    if (!fits_32_bits((int64_t)(target - (uint64_t)after)))
        return false;
    patch_32(after, (const uint8_t *)target);
    draft_note(RELOCATE_DISTANCE, after, target, false);
    return true;
}

/* This is emit_original() and emit_note_done() for each, with all that they change in registers. */
size_t emit_head(struct emitter *emitter, const struct head *head, size_t index, size_t end) {
    struct situation *now = &emitter->now;
    struct buffer *states = &emitter->arena->states;
    ASSERT(emitter->noted_at == emitter->at && emitter->noted_pc == now->pc);
    ASSERT(now->pc == head->pc + head->offsets[index] && !now->flags && !now->per_element);
    ASSERT(now->spilled[0] == NO_REGISTER && now->spilled[1] == NO_REGISTER);
    uint8_t *code = emitter->at - head->offsets[index];
    uint8_t *start = (uint8_t *)states->start + states->used, *to = start;
    weight_lanes *owed = (weight_lanes *)now->owed.of, low = owed[0], high = owed[1];
    size_t kept = owed_bytes(emitter->arena), offset = head->offsets[index];
    for (; index < end; index++) {
        const struct instruction *model = head->models[index];
        const weight_lanes *more = (const weight_lanes *)model->weights.of;
        size_t length = head->offsets[index + 1] - offset;
        weight_lanes next_low = low + more[0], next_high = high + more[1];
        __builtin_memcpy(code + offset, head->bytes + offset, sizeof model->bytes);
        if (!fits_bytes(next_low, next_high) ||
            (model->is_rip_relative && !aim_again(code + offset, model, head->pc + offset)))
            break;
        __m128i packed = _mm_packs_epi16((__m128i)(low = next_low), (__m128i)(high = next_high));
        to = put(to, &(uint32_t){HAS_OWED | (uint32_t)length * 0x10100}, sizeof(uint32_t), 3);
        to = put(to, &packed, sizeof packed, kept);
        offset += length;
    }
    buffer_take(states, (size_t)(to - start));
    owed[0] = low;
    owed[1] = high;
    emitter->noted_at = emitter->at = code + offset;
    emitter->noted_pc = now->pc = head->pc + offset;
    return index;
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
    draft_refuse();
    for (uint32_t done = 0; done < count; done += sizeof(uint32_t)) {
        EMIT(emitter, GS, 0xc7, 0x04, 0x25);
        emit_32(emitter, offset + done);
        emit_bytes(emitter, (const char *)bytes + done, sizeof(uint32_t));
    }
}

void emit_constant(struct emitter *emitter, enum reg reg, uint64_t value) {
    EMIT(emitter, REX_W | (reg >= R8 ? REX_B : 0), (uint8_t)(0xb8 | (reg & 7)));
    emit_64(emitter, value);
    draft_note(RELOCATE_ADDRESS, emitter->at, value, false);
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

uint32_t emit_fall_back(struct emitter *emitter, int condition, uint64_t pc) {
    uint32_t link = emit_exit(emitter, condition, pc);
    link_fall_back(link);
    return link;
}

void emit_branch(struct emitter *emitter, int condition, uint64_t pc) {
    if (emitter->context && pc && pc < UNCOUNTED_BIT) {
        uint32_t link = emit_fall_back(emitter, condition, pc);
        link_join(block_get(key_in(emitter->context, pc)), link);
        return;
    }
    uint32_t link = emit_exit(emitter, condition, pc);
    if (!pc || emitter->is_unlinked) /* 0 is a call of a missing weak function */
        return;
    link_join(block_get(pc), link);
    draft_note(RELOCATE_LINK, emitter->at, pc, false);
}
