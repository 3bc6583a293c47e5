#include "support.h"

#include "footprint.h"
#include "offsets.h"

#include <sys/mman.h>

#define GIB (UINT64_C(1) << 30)
_Static_assert(OWN_RANGE_START == TR_IMAGE_ADDRESS, "the range starts with the image");

size_t headroom_bytes;
bool future_is_locked;

/* Among the program's mappings ours would move them, and its misses with them, by amounts that
 * depend on what is counted. So they go round a span of their own, beyond the control segment. */
static uint64_t next_own_place(size_t bytes) {
    static uint64_t used;
    const uint64_t start = OWN_RANGE_START + 4 * GIB;
    uint64_t offset = __atomic_fetch_add(&used, roundup(bytes, PAGE_BYTES), __ATOMIC_RELAXED);
    return start + offset % (OWN_RANGE_END - GIB - start);
}

/* A mapping that is unlocked stays so as it grows. It is not at `hint` if that is taken. */
static void *map_unlocked(uint64_t hint, size_t bytes, int protection, int flags) {
    long start = KERNEL(mmap, hint, future_is_locked ? PAGE_BYTES : bytes, protection,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
    if (tr_is_error(start) || !future_is_locked)
        return tr_is_error(start) ? NULL : (void *)start;
    long grown = KERNEL(munlock, start, PAGE_BYTES)
                     ?: KERNEL(mremap, start, PAGE_BYTES, bytes, MREMAP_MAYMOVE);
    if (!tr_is_error(grown))
        return (void *)grown;
    if (!(flags & MAP_FIXED))
        unmap_pages((void *)start, PAGE_BYTES);
    return NULL;
}

bool has_headroom(void) {
    size_t bytes = headroom_bytes;
    void *trial = bytes ? map_unlocked(OWN_RANGE_START + 2 * GIB, bytes, PROT_NONE, 0) : NULL;
    if (trial)
        KERNEL(munmap, trial, bytes);
    return trial || !bytes;
}

void *map_pages(uint64_t address, size_t bytes, int protection) {
    void *start = map_unlocked(address ?: next_own_place(bytes), bytes, protection, 0);
    if (start && (!address || (uint64_t)start == address) && has_headroom()) {
        KERNEL(madvise, start, bytes, MADV_NOHUGEPAGE); /* footprint.c takes a page for a fault */
        return start;
    }
    unmap_pages(start, bytes);
    return NULL;
}

void unmap_pages(void *start, size_t bytes) {
    if (!start)
        return;
    footprint_note_unmapping(start, bytes);
    KERNEL(munmap, start, bytes);
}

bool make_page_private(void *page) {
    return map_unlocked((uint64_t)page, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_FIXED);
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
