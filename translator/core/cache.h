/* The code cache, and the table of the blocks in it. */
#pragma once

#include "core/thread.h"

/* --- Arenas ----------------------------------------------------------------------------------- */

/* A part of the code cache. Translated code lies within 2 GB of its original, so that
 * operands that are relative to the pc still reach. */

struct arena {
    uint64_t near;
    uint8_t *start, *next; /* code, up to `stubs` */
    uint8_t *stubs, *next_stub;
    const uint8_t **words; /* that code reads or jumps through, from the arena's end down */
    struct buffer states, state_runs; /* in the order of the code; see x86/emit.c */
    tr_event_set wanted;              /* the events that its states have corrections for */
    size_t code_ready, stubs_ready;   /* how far its pages have been faulted in */
};

/* Puts a constant among the words, aligned to its size. */
static inline const uint8_t *arena_keep(struct arena *arena, const void *bytes, size_t count) {
    uint64_t place = (uint64_t)arena->words - count;
    arena->words = (const uint8_t **)(place - place % count);
    ASSERT((uint8_t *)arena->words >= arena->next_stub);
    return memcpy(arena->words, bytes, count);
}

/* --- Blocks ----------------------------------------------------------------------------------- */

/* The current generation's blocks, by the program's address. Call these under the lock. */

/* A trace within an inlined call goes by a key, which has the number of its context above its
 * address. With no context, that is just the address. */
enum { CONTEXT_SHIFT = 48 };

static inline uint64_t key_in(uint16_t context, uint64_t pc) {
    return (uint64_t)context << CONTEXT_SHIFT | pc;
}

static inline uint16_t context_in(uint64_t key) {
    return (uint16_t)(key >> CONTEXT_SHIFT);
}

static inline uint64_t pc_in(uint64_t key) {
    return key % (UINT64_C(1) << CONTEXT_SHIFT);
}

/* What we have for one address of the program. */
struct block {
    uint64_t pc;
    uint8_t *code;             /* NULL until it is translated */
    uint8_t *call;             /* the translation of a call at this address, after its counting */
    uint32_t links;            /* the first of those that lead here, or 0 */
    uint32_t call_bytes;       /* metadata: what `call` was made from, in checked code */
    uint8_t failures;          /* of checks here */
    uint8_t call_words;        /* that `call` logs, plus one; or 0 until there has been one */
    bool has_lookup_entry : 1; /* in the table of indirect branches */
    bool has_indirect_call : 1;
    bool has_kept_call : 1; /* later runs will load one with its part; see core/kept.c */

    /* What trace recording has found, and what has come of it. See core/traces.c. */
    bool is_jumped_to : 1; /* by an indirect jump or call */
    bool is_hot : 1;
    uint32_t recorded, profile; /* metadata, or 0 */
    uint32_t hot_call;          /* the first trace of the fragment that has `call`, or 0 */
};

/* Spreads blocks over counters. */
static inline unsigned stripe_of(uint64_t pc) {
    return (unsigned)((pc * UINT64_C(0x9e3779b97f4a7c15)) >> 48);
}

/* Its code is translated in small fragments, which cost less to make again and assume nothing. */
static inline bool block_keeps_failing(const struct block *block) {
    return block && block->failures >= 4;
}

/* For one that will soon be looked for. There must be room for a translation. */
void block_prefetch(uint64_t pc);

/* NULL if there is none. */
struct block *block_find(uint64_t pc);

/* Finds or adds it. There must be room, and blocks stay where they are until more is made. */
struct block *block_get(uint64_t pc);

/* Whether any in the range has been translated. */
bool blocks_any_in(struct tr_range range);

/* Takes the code away from all in the range, which nothing outside it may have been made from. Its
 * memory stays until the next flush. False if there must be one now, or that would be better. */
bool blocks_drop(struct tr_range range);

/* --- Arenas and generations ------------------------------------------------------------------- */

/* The code cache: translated code, how to find it, and how to get rid of it. Call these under the
 * lock.
 *
 * But for JIT fragments (core/jit.h) and unloaded libraries, code is thrown away all at once, by a
 * flush, which ends a generation. The old code is unlinked, so that threads in it soon come to the
 * engine, and is freed when they all have. */

/* The most that one translation may add. */
enum {
    FRAGMENT_BLOCKS = 6,
    FRAGMENT_CODE_BYTES = 96 << 10,
    FRAGMENT_LINKS = 256,
    FRAGMENT_STATES = 8192
};

bool cache_set_up(void);

/* Unmaps the table, once no thread is translated. */
void cache_take_down(void);

/* The table of indirect branches has an entry for each value of an address's low 16 bits. It lies
 * in the first 2 GB, where an instruction can index it without a base register. */
extern const uint8_t **cache_table;

/* Code that jumps through it. */
extern const uint8_t *cache_table_jump;

uint64_t cache_generation(void);

/* An arena for code at `pc`, with room for a translation; this may flush. NULL without memory. */
struct arena *cache_make_room(uint64_t pc);

/* Room in that arena for many translations at once. It never flushes. */
bool cache_make_more_room(struct arena *arena, size_t code_bytes, size_t links, size_t more_blocks);

/* Makes room for a few blocks and their metadata, which may move all that there are. */
bool cache_reserve(void);

/* Whether it is in an arena that has not been retired. */
bool cache_is_current(const void *code);

/* Finds the arena, of any generation, that holds an address. */
const struct arena *cache_arena_of(uint64_t address);

/* Copies metadata, which lasts until the next flush, and returns its number, which is never 0. One
 * translation may add a page. */
uint32_t cache_add_metadata(const void *bytes, size_t count);
void *cache_metadata(uint32_t number);

void cache_flush(void);

/* Waits a little, without the lock, for other threads to leave flushed code. */
void cache_await_leavers(void);

/* Gives back the memory of flushed code that no thread can still be in. */
void cache_free_retired(void);

/* Whether the range holds any of the cache's own memory. */
bool cache_overlaps(struct tr_range range);
