/* Part of the seam: writing machine code, and the states that a signal recovers from.
 *
 * The rest of the engine starts an emitter and reads where it is. It uses states_reserve(),
 * states_begin(), emit_note_clean(), emit_jump(), emit_branch() with ALWAYS, can_divert() and
 * divert(). All else here is for x86/. */
#pragma once

#include "core/cache.h"
#include "core/thread.h"
#include "x86/batches.h"
#include "x86/decode.h"

/* --- States ----------------------------------------------------------------------------------- */

/* A signal can arrive at any instruction of translated code. So for each, the translator records
 * how to get from there to the program's own registers, at one of its own instructions, and to
 * counts that are exact for that point. A state holds until the next one. */

enum {
    STATE_PC_IN_THREAD = 1, /* an indirect branch has been taken, to thread->pc */
    STATE_FLAGS_SAVED = 2,
    STATE_REPEATS = 4,      /* the amount is yet to have rcx taken from it */
    STATE_LOGS_REPEATS = 8, /* the last two words of the event buffer are yet to get rsi and rdi */
    STATE_RAN_IRREGULAR = 16,   /* thread->notes.has_run_irregular is yet to be set */
    STATE_VECTORS_SPILLED = 32, /* see x86/checks.h */
};

/* How far a block has got with logging its events. Zero is for not at all. */
struct buffer_state {
    int8_t words;      /* to add to the cursor */
    uint8_t registers; /* those in the thread's buffer spills: four bits each, xor RSP for none */
};

static inline enum reg borrowed_register(struct buffer_state state, size_t spill) {
    return (enum reg)((state.registers >> 4 * spill & 0xf) ^ RSP);
}

/* A state, unpacked. */
struct situation {
    uint64_t pc;
    uint8_t flags;
    uint8_t per_element; /* what is still owed for each element of the amount; see state_intern() */
    int8_t spilled[2];   /* the registers that are in the thread's spills, or NO_REGISTER */
    struct buffer_state buffer;
    uint16_t steps_left;    /* of a block that has been logged */
    int32_t stack_bytes;    /* to add to rsp */
    struct tr_weights owed; /* events that have happened, less those that have been counted */
};

/* Make room for a fragment's, and for so many bytes of several. */
bool states_reserve(struct arena *arena);
bool states_prepare(struct arena *arena, size_t fragments, size_t bytes);

/* The bytes that are added to the arena's states from now on are for a fragment at `code`, whose
 * first state has `pc`. They hold no address, so they can be those of a fragment made elsewhere.
 * An emitter calls this itself. */
void states_begin(struct arena *arena, const uint8_t *code, uint64_t pc);

/* The one that holds at an address in the arena's code. */
struct situation state_at(const struct arena *arena, uint64_t address);

/* Instructions have only a few different weights for an element, so each gets a number. 0 is
 * none. */
uint8_t state_intern(const struct tr_weights *weights);
const struct tr_weights *state_weights(uint8_t number);

/* --- Emitters --------------------------------------------------------------------------------- */

/* Writing machine code, and the states that go with it. Unless its comment says so, no emitter's
 * code changes the flags. Our own accesses are all aligned, as the program may have set the flag
 * that checks alignment. */

/* What a block that counts down takes from one of its thread's budgets, as it starts. */
struct spending {
    uint32_t budget; /* its offset behind gs */
    int32_t instructions;
};

struct emitter {
    struct arena *arena;
    uint8_t *at;
    bool is_unlinked;        /* all its branches go to the engine */
    uint16_t context;        /* of the blocks that its branches lead to; see core/traces.c */
    int8_t logged;           /* words after the cursor that count once this instruction is done */
    uint64_t fetched;        /* a bit for each set of code whose newest line is known */
    struct spending unspent; /* the part that is for instructions still to come */
    struct situation now;    /* the caller keeps it true, and calls emit_note() after each change */
    const uint8_t *noted_at; /* where the last state holds from, or NULL */
    uint64_t noted_pc;
};

/* Records that `now` holds from here on. */
void emit_note(struct emitter *emitter);

/* The instruction has run, and the program goes on at `pc`. */
void emit_note_done(struct emitter *emitter, const struct tr_weights *weights, uint64_t pc);

/* Nothing is spilled or owed, and the program is at `pc`. */
void emit_note_clean(struct emitter *emitter, uint64_t pc);

/* Copies a head's instructions from `index` up to `end`, with nothing spilled. Returns where it has
 * stopped, which is early if one needs more than that. */
size_t emit_head(struct emitter *emitter, const struct head *head, size_t index, size_t end);

/* The original, with what follows it; later code covers that. */
static inline void emit_original(struct emitter *emitter, const struct instruction *instruction) {
    __builtin_memcpy(emitter->at, instruction->bytes, sizeof instruction->bytes);
    emitter->at += instruction->length;
}

static inline void emit_bytes(struct emitter *emitter, const void *bytes, size_t count) {
    uint8_t *at = emitter->at;
    __builtin_memcpy(at, bytes, count);
    emitter->at = at + count;
}

#define EMIT(emitter, ...)                                                                         \
    emit_bytes(emitter, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static inline void emit_32(struct emitter *emitter, uint32_t value) {
    emit_bytes(emitter, &value, sizeof value);
}

static inline void emit_64(struct emitter *emitter, uint64_t value) {
    emit_bytes(emitter, &value, sizeof value);
}

void emit_padding(struct emitter *emitter, size_t bytes);

/* mov REGISTER, gs:[OFFSET], and the other way */
void emit_load(struct emitter *emitter, enum reg reg, uint32_t offset);
void emit_store(struct emitter *emitter, uint32_t offset, enum reg reg);

/* mov dword gs:[OFFSET], VALUE, for each four of the bytes in turn */
void emit_store_constant(struct emitter *emitter, uint32_t offset, const void *bytes, size_t count);

/* mov REGISTER, VALUE. In code that may be kept, that is an address of the program. */
void emit_constant(struct emitter *emitter, enum reg reg, uint64_t value);

/* lea REGISTER, [REGISTER + AMOUNT] */
void emit_advance(struct emitter *emitter, enum reg reg, int32_t amount);

/* Frees a register by saving it in one of the thread's two spills, and gets it back. */
void emit_spill(struct emitter *emitter, size_t spill, enum reg reg);
void emit_unspill(struct emitter *emitter, size_t spill);

/* Code between these may change the arithmetic flags. They need rax spilled. */
void emit_save_flags(struct emitter *emitter);
void emit_restore_flags(struct emitter *emitter);

/* To translated code or the runtime, however far. */
void emit_jump(struct emitter *emitter, const void *code);

/* Writes a jump over an instruction of five bytes or more, which other threads may be running. */
bool can_divert(const uint8_t *code, const uint8_t *near);
void divert(uint8_t *code, const uint8_t *target);

/* Condition codes. */
enum { ALWAYS = -1, NOT_ZERO = 5, SIGN = 8 };

/* A conditional branch within the fragment. Returns where it ends, for patch_32(). */
static inline uint8_t *emit_conditional(struct emitter *emitter, int condition) {
    EMIT(emitter, 0x0f, (uint8_t)(0x80 | condition), 0, 0, 0, 0);
    return emitter->at;
}

/* To the program's `pc`, on a condition code or ALWAYS. */
void emit_branch(struct emitter *emitter, int condition, uint64_t pc);

/* The same, but to the code that has no context, and by way of a probe. */
uint32_t emit_fall_back(struct emitter *emitter, int condition, uint64_t pc);

/* The same, but by way of the engine. Returns the link. */
uint32_t emit_exit(struct emitter *emitter, int condition, uint64_t pc);

/* Points the branch whose 32-bit offset ends at `after` at `target`. */
static inline void patch_32(uint8_t *after, const uint8_t *target) {
    ASSERT(fits_32_bits(target - after));
    int32_t offset = (int32_t)(target - after);
    __builtin_memcpy(after - sizeof offset, &offset, sizeof offset);
}

/* Points the short branch that ends at `after` here. */
static inline void patch_short(const struct emitter *emitter, uint8_t *after) {
    ASSERT(emitter->at >= after && emitter->at - after <= INT8_MAX);
    after[-1] = (uint8_t)(emitter->at - after);
}

/* The offset of an address from the end of an instruction that starts here. */
static inline int64_t emit_distance(const struct emitter *emitter, size_t length,
                                    uint64_t address) {
    return (int64_t)(address - (uint64_t)(emitter->at + length));
}
