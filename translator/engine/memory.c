#include "memory.h"

#include "cache.h"
#include "dispatch.h"
#include "files.h"
#include "mappings.h"
#include "pieces.h"
#include "runtime.h"
#include "tasks.h"
#include "trace/areas.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>

static struct tr_range pages_at(uint64_t start, uint64_t bytes) {
    return (struct tr_range){start, start + roundup(bytes, PAGE_BYTES)};
}

static void invalidate(struct tr_range range) {
    areas_forget(range);
    struct pages pages = pages_in(range);
    if (range.start < range.end)
        jit_drop_page(page_start(range.start)); /* for code that reaches in from before */
    for (const struct page *page = pages.first; page < pages.end; page++)
        jit_drop_page(page->address);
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
    if (tr_is_error(start) || !(r[RDX] & PROT_EXEC))
        return start;
    struct maps_line line = {pages_at((uint64_t)start, r[RSI]), .is_writable = r[RDX] & PROT_WRITE,
                             .is_shared = r[R10] & MAP_SHARED,
                             .has_file = !(r[R10] & MAP_ANONYMOUS)};
    invalidate(line.range);
    if (line.has_file) {
        areas_show_file(context_of(thread), (int)r[R8], (uint64_t)start);
        line.inode = files_note_mapping((int)r[R8]);
        line.is_shared |= !line.inode; /* so that code from an unknown file is checked */
    }
    if (r[RDX] & PROT_READ)
        mappings_add(&line);
    return start;
}

/* Memory that the heap gives back may have been made executable. */
static long move_break(struct thread *thread) {
    static uint64_t end;
    long result = add_data(thread);
    if ((uint64_t)result < end)
        invalidate((struct tr_range){roundup((uint64_t)result, PAGE_BYTES), end});
    end = (uint64_t)result;
    return result;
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
static bool discards(int advice) {
    enum { DONTNEED_LOCKED = 24 };
    return advice == MADV_DONTNEED || advice == MADV_FREE || advice == DONTNEED_LOCKED ||
           advice == GUARD_INSTALL;
}

/* It covers all that a child of fork() may not get a copy of. */
static struct tr_range not_inherited = {UINT64_MAX, 0};

void memory_note_fork(void) {
    if (not_inherited.start < not_inherited.end)
        invalidate(not_inherited);
}

static long advise_memory(struct thread *thread) {
    const uint64_t *r = thread->registers;
    struct tr_range range = pages_at(r[RDI], r[RSI]);
    struct pages pages = pages_in(range);
    if ((int)r[RDX] == MADV_DONTFORK || (int)r[RDX] == MADV_WIPEONFORK)
        not_inherited = (struct tr_range){MIN(not_inherited.start, range.start),
                                          MAX(not_inherited.end, range.end)};
    if (!discards((int)r[RDX]) || !(mappings_has_fixed(range) || pages.first < pages.end))
        resume_at(thread, runtime_plain_syscall);
    return change_memory(thread, range);
}

/* The kernel discards memory only for a process that advises itself. */
static long advise_process(struct thread *thread) {
    const uint64_t *r = thread->registers;
    if (!discards((int)r[R10]))
        resume_at(thread, runtime_plain_syscall);
    long result = add_data(thread);
    const struct iovec *ranges = (const struct iovec *)r[RSI];
    for (size_t i = 0;
         result > 0 && i < r[RDX] && is_readable((uint64_t)&ranges[i], sizeof *ranges); i++)
        invalidate(pages_at((uint64_t)ranges[i].iov_base, ranges[i].iov_len));
    return result;
}

/* A program that patches its files' code once is likely to do so again. */
static long protect_memory(struct thread *thread) {
    const uint64_t *r = thread->registers;
    struct tr_range range = pages_at(r[RDI], r[RSI]);
    engine.patches_files |= mappings_has_fixed(range);
    return change_memory(thread, range);
}

long memory_call(struct thread *thread) {
    const uint64_t *r = thread->registers;
    mappings_note_call(r);
    switch (r[RAX]) {
    case SYS_mmap:
        return map_memory(thread);
    case SYS_brk:
        return move_break(thread);
    case SYS_mremap:
        return remap_memory(thread);
    case SYS_madvise:
        return advise_memory(thread);
    case SYS_process_madvise:
        return advise_process(thread);
    case SYS_shmat:
    case SYS_shmdt:
        return change_segment(thread);
    case SYS_munmap:
        uncounted_forget(pages_at(r[RDI], r[RSI]));
        return change_memory(thread, pages_at(r[RDI], r[RSI]));
    default: /* both kinds of mprotect */
        return protect_memory(thread);
    }
}
