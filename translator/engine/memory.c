#include "memory.h"

#include "cache.h"
#include "dispatch.h"
#include "mappings.h"
#include "pieces.h"
#include "runtime.h"
#include "tasks.h"
#include "trace/areas.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>

static struct tr_range pages_at(uint64_t start, uint64_t bytes) {
    return (struct tr_range){start, start + roundup(bytes, PAGE_BYTES)};
}

static void invalidate(struct tr_range range) {
    areas_forget(range);
    struct pages pages = pages_in(range);
    if (range.start < range.end)
        pieces_drop(page_start(range.start)); /* for code that reaches in from before */
    for (const struct page *page = pages.first; page < pages.end; page++)
        pieces_drop(page->address);
    pages_remove(pages);
    if (mappings_forget(range))
        cache_flush();
}

/* The call itself may take long, so other threads go on meanwhile. Code that they translate from
 * the range in that time is thrown away with the rest. */
static long change_memory(struct thread *thread, struct tr_range range) {
    if (cache_overlaps(range))
        abandon(thread, TR_ADDRESS_CLASH);
    invalidate(range);
    engine_unlock();
    long result = forward_syscall(thread);
    engine_lock();
    invalidate(range);
    return result;
}

static long add_data(struct thread *thread) {
    engine_unlock();
    long result = forward_syscall(thread);
    engine_lock();
    return result;
}

static long map_memory(struct thread *thread) {
    const uint64_t *r = thread->registers;
    if (!(r[R10] & MAP_FIXED) && !(r[RDX] & PROT_EXEC))
        return add_data(thread);
    long start = change_memory(thread, pages_at(r[RDI], r[R10] & MAP_FIXED ? r[RSI] : 0));
    if (!tr_is_error(start) && r[RDX] & PROT_EXEC && r[RDX] & PROT_READ) {
        invalidate(pages_at((uint64_t)start, r[RSI]));
        if (!(r[R10] & MAP_ANONYMOUS))
            areas_show_file(seat_of(thread), (int)r[R8], (uint64_t)start);
        mappings_add(&(struct maps_line){
            pages_at((uint64_t)start, r[RSI]), .is_writable = r[RDX] & PROT_WRITE,
            .is_shared = r[R10] & MAP_SHARED, .has_file = !(r[R10] & MAP_ANONYMOUS)});
    }
    return start;
}

static long remap_memory(struct thread *thread) {
    const uint64_t *r = thread->registers;
    if (r[R10] & MREMAP_FIXED && cache_overlaps(pages_at(r[R8], r[RDX])))
        abandon(thread, TR_ADDRESS_CLASH);
    if (r[R10] & MREMAP_FIXED)
        invalidate(pages_at(r[R8], r[RDX]));
    long start = change_memory(thread, pages_at(r[RDI], r[RSI]));
    if (!tr_is_error(start))
        invalidate(pages_at((uint64_t)start, r[RDX]));
    return start;
}

/* A segment's size is not among the arguments. Code in one is checked before each run anyway. */
static long change_segment(struct thread *thread) {
    const uint64_t *r = thread->registers;
    if (r[RAX] == SYS_shmat && r[RDX] & SHM_REMAP)
        invalidate((struct tr_range){r[RSI], UINT64_MAX});
    return change_memory(thread, pages_at(r[RDI], r[RAX] == SYS_shmdt));
}

/* Discarding a patched page of a file brings the file's own code back. */
static long advise_memory(struct thread *thread) {
    enum { DONTNEED_LOCKED = 24 };
    const uint64_t *r = thread->registers;
    struct tr_range range = pages_at(r[RDI], r[RSI]);
    bool discards = r[RDX] == MADV_DONTNEED || r[RDX] == MADV_FREE || r[RDX] == DONTNEED_LOCKED;
    struct pages pages = pages_in(range);
    if (!discards || !(mappings_has_fixed(range) || pages.first < pages.end))
        resume_at(thread, runtime_plain_syscall);
    return change_memory(thread, range);
}

/* A program that patches its files' code once is likely to do so again. */
static long protect_memory(struct thread *thread) {
    struct tr_range range = pages_at(thread->registers[RDI], thread->registers[RSI]);
    engine.patches_files |= mappings_has_fixed(range);
    return change_memory(thread, range);
}

static bool is_named_mem(uint64_t path) {
    uint32_t last_four = '/';
    for (uint64_t at = path; (at != path && at % PAGE_BYTES) || is_readable(at, 1); at++) {
        if (!*(const uint8_t *)at)
            return last_four == ('/' << 24 | 'm' << 16 | 'e' << 8 | 'm');
        last_four = last_four << 8 | *(const uint8_t *)at;
    }
    return false;
}

/* Through /proc/self/mem a program can write to any of its code. */
static _Noreturn void open_file(struct thread *thread, uint64_t path, uint64_t flags) {
    if ((flags & O_ACCMODE) != O_RDONLY && !engine.checks_all_code && is_named_mem(path)) {
        engine.checks_all_code = true;
        cache_flush();
    }
    resume_at(thread, runtime_plain_syscall);
}

long memory_call(struct thread *thread) {
    const uint64_t *r = thread->registers;
    mappings_note_call(r);
    switch (r[RAX]) {
    case SYS_mmap:
        return map_memory(thread);
    case SYS_brk:
        return add_data(thread);
    case SYS_mremap:
        return remap_memory(thread);
    case SYS_madvise:
        return advise_memory(thread);
    case SYS_shmat:
    case SYS_shmdt:
        return change_segment(thread);
    case SYS_open:
        open_file(thread, r[RDI], r[RSI]);
    case SYS_openat:
        open_file(thread, r[RSI], r[RDX]);
    case SYS_munmap:
        uncounted_forget(pages_at(r[RDI], r[RSI]));
        return change_memory(thread, pages_at(r[RDI], r[RSI]));
    default: /* both kinds of mprotect */
        return protect_memory(thread);
    }
}
