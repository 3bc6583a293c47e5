/* What the replay knows of the blocks that translated code logs, and of their functions.
 *
 * With LOGS_BLOCKS each counted block logs one entry as it starts, and the entries of its
 * instructions follow. That entry has the low half of the stack pointer, and the block's number. A
 * number stands for one content for good, so it outlives a flush of the code. */
#pragma once

#include "models/call_tree.h"
#include "models/event_buffer.h"

static inline void note_flaw(enum tr_flaw flaw) {
    __atomic_or_fetch(&call_tree()->flaws, flaw, __ATOMIC_RELAXED);
}

/* --- Functions -------------------------------------------------------------------------------- */

/* An exact profile asks the host where functions start and end, and no block leaves its function.
 * Code that the host knows nothing of is taken to belong to whichever address was called. */

/* A block's tag is its function's number, or one of these. */
enum { NO_TAG, NAMELESS_TAG, STUB_TAG, FIRST_FUNCTION };

struct function {
    uint64_t start;
    uint32_t number, tag;
    uint32_t area;
    uint32_t node; /* of its start, once it has been called */
    bool is_toggled;
    uint8_t triggers; /* a bit for each enum tr_trigger */
};

/* Call these under the lock. Without an exact profile, all code is one function. */

/* Of the function at `pc`, or of the gap between two. */
struct tr_range functions_extent(uint64_t pc);
bool functions_is_stub(uint64_t pc);

/* In the child of a fork. */
void functions_inherit(void);

/* --- Blocks ----------------------------------------------------------------------------------- */

/* One instruction of a block. */
struct step {
    uint64_t pc;
    uint16_t class; /* in the control segment, for an exact profile */
    uint8_t length;
    uint8_t words; /* that it logs */
    uint8_t each;  /* for state_weights(): those of each element, if that depends on its data */
};

enum __attribute__((packed)) ending {
    ENDS_PLAINLY,
    ENDS_IN_SYSCALL,
    ENDS_IN_STACK_LOAD,
    ENDS_IN_CALL,
    ENDS_IN_RETURN,
};

struct logged_block {
    const struct step *steps;
    uint32_t number;
    uint8_t count;
    enum ending ending;
    const struct operation *operations; /* of each step, for the model of the core; or NULL */

    /* The rest is for an exact profile. */
    bool is_entry; /* of its function */
    struct function *function;
    uint32_t area;
    uint32_t node; /* once it has run */
    struct tr_weights weights;
};

enum { BLOCK_NUMBER_BITS = 28 };

/* The upper half of its entry. */
static inline uint32_t block_entry_tag(uint32_t number) {
    return (uint32_t)ENTRY_BLOCK << BLOCK_NUMBER_BITS | number;
}

static inline uint32_t block_number_in(uint64_t entry) {
    return (uint32_t)(entry >> 32) % (1U << BLOCK_NUMBER_BITS);
}

static inline uint64_t block_end(const struct logged_block *block) {
    return block->steps[block->count - 1].pc + block->steps[block->count - 1].length;
}

/* By number, from 1. Reading them needs no lock. */
extern struct logged_blocks {
    struct logged_block **each;
    uint32_t limit;
} logged_blocks;

static inline uint32_t blocks_limit(void) {
    return __atomic_load_n(&logged_blocks.limit, __ATOMIC_ACQUIRE);
}

static inline struct logged_block *logged_block(uint32_t number) {
    return __atomic_load_n(&logged_blocks.each, __ATOMIC_ACQUIRE)[number];
}

/* These find or add one, under the lock, and return its number. Without memory they abandon the
 * engine, and return 0. The second is for the part of a trace that lacks its last steps. */
uint32_t blocks_add(const struct step *steps, size_t count, enum ending ending);
uint32_t blocks_shorten(uint32_t number, size_t steps_left);

/* Where the replay is in a block. Start it at zero, but for the entry. */
struct block_cursor {
    const uint64_t *entry; /* the block's own */
    size_t step, words;    /* the words are those of the steps before */
};

/* The step that an entry is from. Entries must be asked about in order. A signal may have kept the
 * last steps from logging theirs, and the engine may have added some for the very last. */
size_t block_step_at(struct block_cursor *cursor, const uint64_t *entry);
