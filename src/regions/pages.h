/* Memory straight from the kernel. Probes avoid malloc(), which may be what they are measuring. */
#pragma once

#include "base/common.h"

/* An array that can grow, and may move when it does. Start it at zero. */
struct th_pages {
    void *start;
    size_t bytes;
};

/* New space is zeroed. */
bool th_pages_reserve(struct th_pages *pages, size_t bytes);
void th_pages_free(struct th_pages *pages);

/* Memory that is handed out piece by piece, and never given back. Start it at zero. */
struct th_arena {
    char *next, *end;
    size_t chunk_bytes; /* of the last chunk */
};

/* NULL when the arena needs a new chunk. `alignment` is a power of two. */
void *th_arena_take(struct th_arena *arena, size_t bytes, size_t alignment);

/* How large the next chunk should be to hold `bytes`: a multiple of CHUNK_UNIT. */
size_t th_arena_next_size(const struct th_arena *arena, size_t bytes);

enum { CHUNK_UNIT = 1 << 20 };

/* Gives the arena a chunk of the process's own memory, with room for `bytes`. */
bool th_arena_grow(struct th_arena *arena, size_t bytes);
