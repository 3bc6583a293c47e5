#include "support.h"

#include <linux/futex.h>
#include <sys/mman.h>

void *map_pages(uint64_t address, size_t bytes, int protection) {
    long start = KERNEL(mmap, address, bytes, protection,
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
    long start = buffer->start ? KERNEL(mremap, buffer->start, buffer->room, room, MREMAP_MAYMOVE)
                               : (long)map_pages(0, room, PROT_READ | PROT_WRITE);
    if (!start || tr_is_error(start))
        return false;
    buffer->start = (char *)start;
    buffer->room = room;
    return true;
}

void buffer_free(struct buffer *buffer) {
    unmap_pages(buffer->start, buffer->room);
    *buffer = (struct buffer){0};
}

static enum { FREE, HELD, WANTED } lock;

void engine_lock(void) {
    if (__atomic_exchange_n(&lock, HELD, __ATOMIC_ACQUIRE) == FREE)
        return;
    while (__atomic_exchange_n(&lock, WANTED, __ATOMIC_ACQUIRE) != FREE)
        KERNEL(futex, &lock, FUTEX_WAIT_PRIVATE, WANTED, NULL);
}

bool engine_is_locked(void) {
    return __atomic_load_n(&lock, __ATOMIC_SEQ_CST) != FREE;
}

void engine_unlock(void) {
    if (__atomic_exchange_n(&lock, FREE, __ATOMIC_RELEASE) == WANTED)
        KERNEL(futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}
