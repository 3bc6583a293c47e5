/* The code cache: translated code, how to find it, and how to get rid of it. Call these under the
 * lock.
 *
 * But for JIT fragments (pieces.h), code is thrown away all at once, by a flush, which ends a
 * generation. The old code is unlinked, so that threads in it soon come to the engine, and is freed
 * when they all have. */
#pragma once

#include "links.h"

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

/* jmp [cache_table + 8 * rcx] */
extern const uint8_t *cache_table_jump;

uint64_t cache_generation(void);

/* An arena for code at `pc`, with room for a translation; this may flush. NULL without memory. */
struct arena *cache_make_room(uint64_t pc);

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
