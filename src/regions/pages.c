#include "regions/pages.h"

#include <string.h>
#include <sys/mman.h>

enum { SMALLEST = 4096, LARGEST_CHUNK = 64 * CHUNK_UNIT };

static void *map(size_t bytes) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return start == MAP_FAILED ? NULL : start;
}

/* Not mremap(), which sanitizers do not follow. */
bool th_pages_reserve(struct th_pages *pages, size_t bytes) {
    if (bytes <= pages->bytes)
        return true;
    struct th_pages larger = {.bytes = roundup(MAX(bytes, 2 * pages->bytes), SMALLEST)};
    larger.start = map(larger.bytes);
    if (!larger.start)
        return false;
    if (pages->start)
        memcpy(larger.start, pages->start, pages->bytes);
    th_pages_free(pages);
    *pages = larger;
    return true;
}

void th_pages_free(struct th_pages *pages) {
    if (pages->start)
        munmap(pages->start, pages->bytes);
    *pages = (struct th_pages){0};
}

void *th_arena_take(struct th_arena *arena, size_t bytes, size_t alignment) {
    size_t padding = -(uintptr_t)arena->next & (alignment - 1);
    if (!arena->next || padding + bytes > (size_t)(arena->end - arena->next))
        return NULL;
    char *piece = arena->next + padding;
    arena->next = piece + bytes;
    return piece;
}

size_t th_arena_next_size(const struct th_arena *arena, size_t bytes) {
    size_t usual = MIN(4 * arena->chunk_bytes, (size_t)LARGEST_CHUNK);
    return roundup(MAX(usual, bytes + SMALLEST), (size_t)CHUNK_UNIT);
}

bool th_arena_grow(struct th_arena *arena, size_t bytes) {
    size_t size = th_arena_next_size(arena, bytes);
    char *chunk = map(size);
    if (chunk)
        *arena = (struct th_arena){chunk, chunk + size, size};
    return chunk;
}
