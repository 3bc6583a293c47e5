/* The event buffer's entries, and their replay. */
#pragma once

#include "core/thread.h"

/* --- Entries ---------------------------------------------------------------------------------- */

/* The event buffer: what translated code writes down as it runs, for the engine to replay later in
 * bulk.
 *
 * An entry is a word with an address in its low 48 bits, then 12 bits of detail, then its kind.
 * Some kinds are followed by words of their own. Entries point to nothing of ours, so they outlive
 * a flush of the code. */

enum entry_kind {
    ENTRY_ACCESS,      /* the detail is a use, and above it the size less one */
    ENTRY_HINT,        /* the same for clflush; or with USE_FETCH, for a prefetch */
    ENTRY_BIT,         /* an access by bt or its kin: then the register with the bit's number */
    ENTRY_TABLE,       /* an access by xlat: then rax */
    ENTRY_REPEATS,     /* a string instruction: then rsi and rdi before it, and after it */
    ENTRY_MASKED,      /* the address is a struct lanes: then the real address, and the mask */
    ENTRY_GATHER,      /* the same, and then the vector of indexes */
    ENTRY_CONDITIONAL, /* the detail is whether it is taken */
    ENTRY_INDIRECT,    /* then the target */
    ENTRY_WEIGHT,      /* of the instruction at the address: an event, and above it an amount */
    ENTRY_LANE_WEIGHT, /* the same for each lane: the address is their number; then the mask */
    ENTRY_CALL,        /* the address is its last byte: then rsp before it */
    ENTRY_STACK,       /* the address is a value of rsp, and the detail tells which */
    ENTRY_AMOUNT, /* of the event in the detail; or for ACTIVE_LANES, of lanes: then the mask */
    ENTRY_BLOCK,  /* is laid out otherwise: see models/blocks.h */
};

enum { ACTIVE_LANES = TR_EVENTS };

enum stack_detail { AT_JUMP, AFTER_RETURN, BEFORE_LOAD, AFTER_LOAD };

/* The first three are in the order of the modelled events. */
enum use { USE_READ, USE_WRITE, USE_FETCH, USE_MODIFY };

enum { ADDRESS_BITS = 48, DETAIL_BITS = 12, USE_BITS = 2, EVENT_BITS = 4 };
_Static_assert(TR_WEIGHED_EVENTS <= 1 << EVENT_BITS, "an entry can name any weighed event");

/* In a fetch's address, so that the quick test for a hit need not look at its use. */
#define FETCH_MARK (UINT64_C(1) << 47)

/* The detail of ENTRY_REPEATS, below the size of an element. */
enum { READS_SOURCE = 1, READS_DESTINATION = 2, WRITES_DESTINATION = 4, REPEATS_BITS = 3 };

/* The detail of the entry is a use, and above it the size of a lane less one. */
struct lanes {
    uint8_t count, index_bytes, scale;
    bool is_packed; /* the active ones lie side by side in memory */
};

/* The event buffer is full when this byte of the cursor is not zero, so it starts at a
 * multiple of EVENT_BUFFER_ALIGNMENT. Beyond EVENT_BUFFER_BYTES there is room for the longest
 * fragment. */
enum {
    CURSOR_FULL_BYTE = 2,
    EVENT_BUFFER_BYTES = 1 << 16,
    EVENT_BUFFER_SLACK_BYTES = 1 << 16,
    EVENT_BUFFER_ALIGNMENT = 1 << 24
};

static inline uint16_t tag_of(enum entry_kind kind, unsigned detail) {
    ASSERT(detail < 1 << DETAIL_BITS);
    return (uint16_t)(kind << DETAIL_BITS | detail);
}

static inline unsigned access_detail(enum use use, unsigned bytes) {
    return (bytes - 1) << USE_BITS | use;
}

static inline uint64_t address_in(uint64_t entry) {
    return entry & ((UINT64_C(1) << ADDRESS_BITS) - 1);
}

static inline unsigned detail_in(uint64_t entry) {
    return entry >> ADDRESS_BITS & ((1 << DETAIL_BITS) - 1);
}

static inline enum use use_in(uint64_t entry) {
    return (enum use)(detail_in(entry) % (1 << USE_BITS));
}

static inline unsigned bytes_in(uint64_t entry) {
    return (detail_in(entry) >> USE_BITS) + 1;
}

static inline enum entry_kind kind_in(uint64_t entry) {
    return (enum entry_kind)(entry >> (ADDRESS_BITS + DETAIL_BITS));
}

static inline size_t index_words(struct lanes lanes) {
    return MAX((size_t)lanes.count * lanes.index_bytes, 16) / sizeof(uint64_t);
}

/* --- Replay ----------------------------------------------------------------------------------- */

/* Runs a thread's event buffer through its models and samplers. Call it without the lock. */

struct analysis;

/* Writes over the entries, and the word at `end`. */
void replay(struct analysis *analysis, uint64_t *start, uint64_t *end);

/* Takes the samples that have come due since, at this instruction. */
void replay_samples_at(struct analysis *analysis, uint64_t pc, uint64_t data_address);
