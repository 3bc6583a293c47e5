#include "regions/shared_store.h"

#include "machine/clock.h"
#include "regions/store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The shared store will hold our pointers, so it must not be another user's. It is opened anew each
 * time, because the program may close any descriptor that we keep. */
static void *map(struct th_shared_store *shared, uint64_t offset, size_t bytes) {
    int file = open(shared->path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0)
        return NULL;
    struct stat status;
    void *start = MAP_FAILED;
    if (fstat(file, &status) == 0 && status.st_uid == geteuid() &&
        offset + bytes <= (uint64_t)status.st_size &&
        (!shared->inode || shared->inode == status.st_ino)) {
        shared->inode = status.st_ino;
        start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    }
    close(file);
    if (start == MAP_FAILED)
        return NULL;
    madvise(start, bytes, MADV_DONTDUMP);
    return start;
}

static uint32_t reason_to_refuse(const struct th_shared_header *header) {
    if (header->store_version != STORE_VERSION)
        return REFUSED_VERSION;
    return header->has_system_clock != (th_clock_unfit_reason() != NULL) ? REFUSED_CLOCK : 0;
}

bool th_shared_store_join(struct th_shared_store *shared) {
    *shared = (struct th_shared_store){0};
    if (!th_host_file_find(SHARED_STORE_NAME, shared->path))
        return false;
    struct th_shared_header *header = map(shared, 0, sizeof *header);
    if (!header)
        return false;
    uint32_t refusal = reason_to_refuse(header);
    if (refusal)
        __atomic_fetch_or(&header->refusals, refusal, __ATOMIC_RELAXED);
    if (refusal)
        munmap(header, sizeof *header);
    else
        shared->header = header;
    return shared->header;
}

bool th_shared_store_grow(struct th_shared_store *shared, struct th_arena *arena, size_t bytes) {
    size_t size = th_arena_next_size(arena, bytes);
    uint64_t offset = __atomic_fetch_add(&shared->header->used_bytes, size, __ATOMIC_RELAXED);
    struct th_chunk_header *chunk = map(shared, offset, size);
    if (!chunk)
        return false;
    shared->first_offset = shared->first_offset ?: offset;
    chunk->address = (uintptr_t)chunk;
    chunk->first_offset = shared->first_offset;
    PUBLISH(chunk->bytes, size);
    *arena = (struct th_arena){(char *)(chunk + 1), (char *)chunk + size, size};
    return true;
}
