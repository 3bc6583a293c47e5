#include "regions/board.h"

#include "base/files.h"
#include "machine/clock.h"
#include "machine/processes.h"
#include "regions/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct search {
    const char *folder;
    struct th_board *board;
};

static bool visit_descriptor(const char *name, void *context) {
    const struct search *search = context;
    char path[sizeof search->board->path], target[64] = "";
    snprintf(path, sizeof path, "%s/%s", search->folder, name);
    if (readlink(path, target, sizeof target - 1) < 0 ||
        strcmp(target, "/memfd:" BOARD_NAME " (deleted)") != 0)
        return true;
    memcpy(search->board->path, path, sizeof path);
    return false;
}

static bool find(struct th_board *board) {
    struct th_process ancestor = {.parent = getppid()};
    while (!board->path[0] && ancestor.parent > 0 && th_process_read(ancestor.parent, &ancestor)) {
        char folder[32];
        snprintf(folder, sizeof folder, "/proc/%d/fd", ancestor.pid);
        if (strcmp(ancestor.name, BOARD_HOST_NAME) == 0)
            th_each_entry(folder, visit_descriptor, &(struct search){folder, board});
    }
    return board->path[0];
}

/* The board will hold our pointers, so it must not be another user's. It is opened anew each time,
 * because the program may close any descriptor that we keep. */
static void *map(struct th_board *board, uint64_t offset, size_t bytes) {
    int file = open(board->path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0)
        return NULL;
    struct stat status;
    void *start = MAP_FAILED;
    if (fstat(file, &status) == 0 && status.st_uid == geteuid() &&
        offset + bytes <= (uint64_t)status.st_size &&
        (!board->inode || board->inode == status.st_ino)) {
        board->inode = status.st_ino;
        start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)offset);
    }
    close(file);
    if (start == MAP_FAILED)
        return NULL;
    madvise(start, bytes, MADV_DONTDUMP);
    return start;
}

static uint32_t reason_to_refuse(const struct th_board_header *header) {
    if (header->store_version != STORE_VERSION)
        return REFUSED_VERSION;
    return header->has_system_clock != (th_clock_unfit_reason() != NULL) ? REFUSED_CLOCK : 0;
}

bool th_board_join(struct th_board *board) {
    *board = (struct th_board){0};
    if (getauxval(AT_SECURE) || !find(board))
        return false;
    struct th_board_header *header = map(board, 0, sizeof *header);
    if (!header)
        return false;
    uint32_t refusal = reason_to_refuse(header);
    if (refusal && header->store_version >= FIRST_VERSION_WITH_REFUSALS)
        __atomic_fetch_or(&header->refusals, refusal, __ATOMIC_RELAXED);
    if (refusal)
        munmap(header, sizeof *header);
    else
        board->header = header;
    return board->header;
}

bool th_board_grow(struct th_board *board, struct th_arena *arena, size_t bytes) {
    size_t size = th_arena_next_size(arena, bytes);
    uint64_t offset = __atomic_fetch_add(&board->header->used_bytes, size, __ATOMIC_RELAXED);
    struct th_chunk_header *chunk = map(board, offset, size);
    if (!chunk)
        return false;
    board->first_offset = board->first_offset ?: offset;
    chunk->address = (uintptr_t)chunk;
    chunk->first_offset = board->first_offset;
    PUBLISH(chunk->bytes, size);
    *arena = (struct th_arena){(char *)(chunk + 1), (char *)chunk + size, size};
    return true;
}
