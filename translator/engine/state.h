/* A signal can arrive at any instruction of translated code. So for each, the translator records
 * how to get from there to the program's own registers, at one of its own instructions, and to
 * counts that are exact for that point. A state holds until the next one. */
#pragma once

#include "thread.h"

enum {
    STATE_PC_IN_THREAD = 1, /* an indirect branch has been taken, to thread->pc */
    STATE_FLAGS_SAVED = 2,
    STATE_REPEATS = 4,      /* the amount is yet to have rcx taken from it */
    STATE_LOGS_REPEATS = 8, /* the last two words of the event buffer are yet to get rsi and rdi */
    STATE_RAN_IRREGULAR = 16,   /* thread->has_run_irregular is yet to be set */
    STATE_VECTORS_SPILLED = 32, /* see vectors.h */
};

/* How far a block has got with its event buffer. Zero is for not at all. */
struct buffer_state {
    int8_t words;      /* to add to the cursor */
    uint8_t registers; /* those in the thread's buffer spills: four bits each, xor RSP for none */
};

static inline enum reg borrowed_register(struct buffer_state state, size_t spill) {
    return (enum reg)((state.registers >> 4 * spill & 0xf) ^ RSP);
}

struct state {
    uint32_t offset; /* in its arena */
    uint8_t flags;
    int8_t spilled[2];   /* the registers that are in the thread's spills, or NO_REGISTER */
    uint8_t per_element; /* what is still owed for each element of the amount; see state_intern() */
    uint32_t pc_low;
    uint16_t pc_high;
    struct buffer_state buffer;
    int32_t stack_bytes;   /* to add to rsp */
    int16_t corrections[]; /* to add to each event that is wanted, in order */
};

static inline size_t state_bytes(uint32_t wanted) {
    size_t bytes = offsetof(struct state, corrections);
    for (; wanted; wanted &= wanted - 1)
        bytes += sizeof(int16_t);
    return roundup(bytes, _Alignof(struct state));
}

/* Instructions have only a few different weights for an element, so each gets a number. 0 is
 * none. */
uint8_t state_intern(const struct tr_weights *weights);
const struct tr_weights *state_weights(uint8_t number);
