#include "support.h"

#include <sys/mman.h>

/* Among the program's mappings ours would move them, and its misses with them, by amounts that
 * depend on what is counted. So they go round a span of their own, beyond the board. */
static uint64_t next_own_place(size_t bytes) {
    static uint64_t used;
    uint64_t offset = __atomic_fetch_add(&used, roundup(bytes, PAGE_BYTES), __ATOMIC_RELAXED);
    return TR_IMAGE_ADDRESS + (UINT64_C(4) << 30) + offset % (UINT64_C(256) << 30);
}

void *map_pages(uint64_t address, size_t bytes, int protection) {
    long start = KERNEL(mmap, address ?: next_own_place(bytes), bytes, protection,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (tr_is_error(start))
        return NULL;
    if (address && (uint64_t)start != address) {
        unmap_pages((void *)start, bytes);
        return NULL;
    }
    return (void *)start;
}

void unmap_pages(void *start, size_t bytes) {
    if (start)
        KERNEL(munmap, start, bytes);
}

bool make_page_private(void *page) {
    return KERNEL(mmap, page, PAGE_BYTES, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == (long)page;
}

/* Taking pages many at a time costs much less than a fault for each. */
void prefault(void *start, size_t used, size_t *ready) {
    if (used < PAGE_BYTES || used + PAGE_BYTES / 4 < *ready)
        return;
    used -= used % PAGE_BYTES;
    KERNEL(madvise, (char *)start + used, PREFAULT_BYTES, MADV_POPULATE_WRITE);
    *ready = used + PREFAULT_BYTES;
}

bool buffer_reserve(struct buffer *buffer, size_t more_bytes) {
    more_bytes += PREFAULT_BYTES;
    if (buffer->used + more_bytes <= buffer->room) {
        prefault(buffer->start, buffer->used, &buffer->ready);
        return true;
    }
    size_t room = roundup(2 * (buffer->used + more_bytes), (size_t)64 * PAGE_BYTES);
    char *start = map_pages(0, room, PROT_READ | PROT_WRITE);
    if (!start)
        return false;
    if (buffer->start && tr_is_error(KERNEL(mremap, buffer->start, buffer->room, room,
                                            MREMAP_MAYMOVE | MREMAP_FIXED, start))) {
        unmap_pages(start, room);
        return false;
    }
    buffer->start = start;
    buffer->room = room;
    return true;
}

void buffer_free(struct buffer *buffer) {
    unmap_pages(buffer->start, buffer->room);
    *buffer = (struct buffer){0};
}
