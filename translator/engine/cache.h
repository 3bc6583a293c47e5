/* The code cache: translated code, how to find it, and how to get rid of it. Call these under the
 * lock.
 *
 * Code is thrown away all at once, by a flush, which ends a generation. The old code is unlinked,
 * so that threads in it soon come to the engine, and is freed when they all have. */
#pragma once

#include "blocks.h"

/* Translated code lies within 2 GB of its original, so that rip-relative operands still reach. */
struct arena {
    uint64_t near;
    uint8_t *start, *next; /* code, up to `stubs` */
    uint8_t *stubs, *next_stub;
    struct buffer states; /* in the order of the code */
    uint32_t wanted;      /* the events that its states have corrections for */
    size_t state_bytes;
    size_t code_ready, stubs_ready; /* how far its pages have been faulted in */
};

/* A stub stores a pc and goes to the engine:
 *
 *     mov dword gs:[pc], LOW
 *     mov dword gs:[pc + 4], HIGH
 *     jmp gs:[dispatch]
 */
enum { STUB_BYTES = 32, STUB_LOW = 8, STUB_HIGH = 20, STUB_WAY = 28 };

/* The most that one translation may add. */
enum { UNIT_CODE_BYTES = 96 << 10, UNIT_LINKS = 256, UNIT_STATES = 4096 };

bool cache_set_up(void);

/* The table of indirect branches has an entry for each value of an address's low 16 bits. It lies
 * in the first 2 GB, where an instruction can index it without a base register. */
extern const uint8_t **cache_table;

/* jmp [cache_table + 8 * rcx] */
extern const uint8_t *cache_table_jump;

uint64_t cache_generation(void);

/* An arena for code at `pc`, with room for a translation; this may flush. NULL without memory. */
struct arena *cache_make_room(uint64_t pc);

/* Finds the arena, of any generation, that holds an address. */
const struct arena *cache_arena_of(uint64_t address);

/* Gives a block its code, or new code, and points the links that wait for it there. */
void cache_publish(struct block *block, uint8_t *code);

/* Makes the branch whose 32-bit offset is at `site` go to the engine, for `pc`. Returns the link.
 */
uint32_t cache_link(struct arena *arena, uint8_t *site, uint64_t pc);

/* Makes a link go straight to the block's code: to the next that it gets, or to any. */
void cache_wait(struct block *block, uint32_t link);
void cache_join(struct block *block, uint32_t link);

/* Keeps the bytes that a block was made from, and says whether the program still has them. */
void cache_keep_original(struct block *block, const uint8_t *bytes, size_t count);
bool cache_is_current(const struct block *block);

void cache_flush(void);

/* Gives back the memory of flushed code that no thread can still be in. */
void cache_free_retired(void);

/* Whether the range holds any of the cache's own memory. */
bool cache_overlaps(struct tr_range range);
