/* The little that the engine needs of a C library. It cannot use the program's. */
#pragma once

#include "board.h"
#include "kernel.h"

#include <string.h>
#include <sys/param.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum { PAGE_BYTES = 4096 };

/* The address space to leave free under `ulimit -v`, and whether there is that much. */
extern size_t headroom_bytes;
bool has_headroom(void);

/* The program has asked mlockall() to lock new mappings, which must not go for ours. */
extern bool future_is_locked;

/* Zeroed. `address` is 0 for anywhere. NULL if there is no memory, or the address is taken. */
void *map_pages(uint64_t address, size_t bytes, int protection);
void unmap_pages(void *start, size_t bytes);

/* Puts a zeroed page in place of a shared one. */
bool make_page_private(void *page);

/* Faults in the next PREFAULT_BYTES of memory that is filled from its start, when they are due. */
enum { PREFAULT_BYTES = 8 * PAGE_BYTES };
void prefault(void *start, size_t used, size_t *ready);

/* An array that can grow, and may move when it does. Start it at zero. */
struct buffer {
    char *start;
    size_t used, room;
    size_t ready; /* how far its pages have been faulted in */
};

bool buffer_reserve(struct buffer *buffer, size_t more_bytes);
void buffer_free(struct buffer *buffer);

/* There must be room. */
static inline void *buffer_take(struct buffer *buffer, size_t bytes) {
    buffer->used += bytes;
    return buffer->start + buffer->used - bytes;
}

static inline bool fits_32_bits(int64_t value) {
    return value == (int32_t)value;
}

static inline bool is_within(struct tr_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

/* An empty range overlaps nothing. */
static inline bool overlaps(struct tr_range a, struct tr_range b) {
    return MAX(a.start, b.start) < MIN(a.end, b.end);
}
