/* Which of the program's memory is code, and the system calls that change that.
 *
 * A mapping is learnt from the call that makes it, or from /proc when a thread first runs there.
 * Code in a read-only file is fixed, and is dropped by the mapping, or by a flush. All other code
 * is taken to be generated: it is dropped by the page, and checked before each run if it can change
 * with no call that we see. */
#include "core/mappings.h"

#include "core/cache.h"
#include "core/dispatch.h"
#include "core/jit.h"
#include "core/kept.h"
#include "core/modules.h"
#include "core/requests.h"
#include "core/syscalls.h"
#include "core/writers.h"
#include "exec.h"
#include "models/allocators.h"
#include "models/areas.h"
#include "x86/runtime.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>

/* --- Known mappings --------------------------------------------------------------------------- */

struct mapping {
    struct tr_range range;
    uint64_t inode, file_offset;
    bool is_writable, is_shared, has_file;
    bool has_fixed_code, has_denial;
    uint32_t denial; /* from keys_denial_for() */
};

static struct buffer known;

/* There may be code that is neither known nor the first, so that only /proc can tell it from data.
 */
static bool has_other_code;

/* A protection key stays with its memory, which may become code later. */
static bool has_hidden_code, has_guard_regions;

/* The library has not seen what its program did earlier. */
static bool may_hide_code(void) {
    return has_hidden_code || (is_in_library() && keys_exist());
}

static struct mapping *first_known(void) {
    return (struct mapping *)known.start;
}

static struct mapping *end_of_known(void) {
    return first_known() + known.used / sizeof(struct mapping);
}

static struct mapping *known_at(uint64_t address) {
    for (struct mapping *at = first_known(); at < end_of_known(); at++)
        if (is_within(at->range, address))
            return at;
    return NULL;
}

/* Saves a look in /proc for a range that the program has just mapped as code. */
static void mappings_add(const struct maps_line *line) {
    if (buffer_reserve(&known, sizeof(struct mapping))) {
        *(struct mapping *)buffer_take(&known, sizeof(struct mapping)) =
            (struct mapping){line->range,       line->inode,     line->offset,
                             line->is_writable, line->is_shared, .has_file = line->has_file};
    } else { /* it would be taken for data, and a thread sent there to fault would run natively */
        abandon_engine(TR_NO_MEMORY);
    }
}

/* Whether the range has code in use that is not generated, so that only a flush gets rid of it. */
static bool mappings_has_fixed(struct tr_range range) {
    for (struct mapping *at = first_known(); at < end_of_known(); at++)
        if (at->has_fixed_code && overlaps(at->range, range))
            return true;
    return false;
}

/* All of a mapping goes when any of it changes. What is left is found again when it is needed. */
bool mappings_forget(struct tr_range changed) {
    ASSERT(engine_is_locked());
    struct tr_first_code *first = &engine.control->first_code;
    for (struct tr_range *at = first->read_only; at < first->read_only + LENGTH(first->read_only);
         at++) {
        if (overlaps(*at, changed)) {
            *at = (struct tr_range){0};
            has_other_code = true;
        }
    }
    bool had_fixed_code = false;
    struct mapping *kept = first_known();
    for (struct mapping *at = first_known(); at < end_of_known(); at++) {
        if (overlaps(at->range, changed)) {
            had_fixed_code |= at->has_fixed_code;
            has_other_code |= at->range.start < changed.start || at->range.end > changed.end;
        } else {
            *kept++ = *at;
        }
    }
    known.used = (size_t)((char *)kept - known.start);
    return had_fixed_code;
}

/* An instruction at the end of other code may have been read along with the start of this. */
static bool drop_code_of(const struct mapping *mapping) {
    struct tr_range range = mapping->range;
    struct tr_range uncounted = {range.start + UNCOUNTED_BIT, range.end + UNCOUNTED_BIT};
    return !known_at(range.start - 1) && blocks_drop(range) &&
           (!uncounted_exists() || blocks_drop(uncounted));
}

/* Saves the flush for a library that is unloaded, where that can be done. */
static void mappings_drop_code(struct tr_range unmapped) {
    for (struct mapping *at = first_known(); at < end_of_known(); at++) {
        if (at->has_fixed_code && overlaps(at->range, unmapped) && drop_code_of(at)) {
            kept_forget(at->range);
            at->has_fixed_code = false;
        }
    }
}

/* Returns whether later lines could matter. Without protection keys, execute-only memory can be
 * read all the same, but for the kernel's vsyscall page. */
static bool study_line(const struct maps_line *line, void *user_data) {
    uint64_t address = *(const uint64_t *)user_data;
    if (is_within(line->range, address) && line->is_executable) {
        mappings_add(line);
        modules_note_line(line);
        allocators_note_line(line);
        has_hidden_code |= !line->is_readable;
    }
    return line->range.end <= address;
}

/* Call it before each of the program's system calls about memory. */
static void mappings_note_call(const struct syscall *call) {
    bool protects = call->number == SYS_mprotect || call->number == SYS_pkey_mprotect;
    has_hidden_code |= call->number == SYS_pkey_mprotect && (int)call->args[3] > 0;
    has_guard_regions |=
        (call->number == SYS_madvise && (int)call->args[2] == GUARD_INSTALL) ||
        (call->number == SYS_process_madvise && (int)call->args[3] == GUARD_INSTALL);
    has_other_code |=
        (protects && call->args[2] & PROT_EXEC) ||
        (call->number == SYS_mmap && (call->args[2] & (PROT_EXEC | PROT_READ)) == PROT_EXEC) ||
        (call->number == SYS_shmat && call->args[2] & SHM_EXEC) ||
        (call->number == SYS_mremap && known_at(call->args[0]));
}

/* In a sandbox, or with no descriptor free. To run a command's data could weaken its sandbox, but
 * the library has not seen its program's mappings made, and must take its word. */
static void find_without_proc(uint64_t address) {
    const struct tr_first_code *first = &engine.control->first_code;
    uint64_t page = page_start(address);
    for (size_t i = 0; i < LENGTH(first->read_only); i++) {
        if (is_within(first->read_only[i], address)) {
            mappings_add(&(struct maps_line){first->read_only[i], .has_file = true});
            return;
        }
    }
    if (!is_readable(address, 1))
        return;
    if (is_in_library()) {
        mappings_add(&(struct maps_line){{page, page + PAGE_BYTES}, .is_shared = true});
    } else if (has_other_code || first->has_more) {
        abandon_engine(TR_CANNOT_FIND_CODE);
    }
}

static struct mapping *find(uint64_t address) {
    if (!known_at(address) && !maps_read(study_line, &address))
        find_without_proc(address);
    return known_at(address);
}

static bool is_loaded_for_good(uint64_t address) {
    for (size_t i = 0; i < engine.fixed_count; i++)
        if (is_within(engine.fixed[i], address))
            return true;
    return false;
}

/* A native thread can unmap code unseen, so even what we know of it may be out of date. */
static bool may_vanish(uint64_t address) {
    return engine.has_native_threads && !is_loaded_for_good(address);
}

static bool has_unsteady_file(const struct mapping *mapping) {
    return mapping->has_file && !files_is_steady(mapping->inode);
}

static uint32_t denial_of(struct mapping *mapping, uint64_t address) {
    if (may_hide_code() && !mapping->has_denial && keys_exist()) {
        mapping->denial = keys_denial_for(address);
        mapping->has_denial = true;
    }
    return mapping->denial;
}

static struct code_range range_in(struct mapping *mapping, uint64_t address) {
    bool may_change = mapping->is_writable || mapping->is_shared || may_vanish(address) ||
                      engine.checks_all_code || has_unsteady_file(mapping);
    if (mapping->has_file && !may_change && !engine.patches_files) {
        mapping->has_fixed_code = true;
        return (struct code_range){.start = mapping->range.start,
                                   .end = mapping->range.end,
                                   .inode = has_guard_regions ? 0 : mapping->inode,
                                   .file_offset = mapping->file_offset};
    }
    return (struct code_range){page_start(address),
                               page_start(address) + PAGE_BYTES,
                               .is_generated = true,
                               .may_change = may_change,
                               .denials = may_change ? denial_of(mapping, address) : 0,
                               .has_alias = mapping->is_shared || mapping->has_file};
}

/* A file may have been cut short, and then the program's own fetch faults too. */
static bool can_read(const struct mapping *mapping, uint64_t address) {
    bool may_be_gone = may_vanish(address) || mapping->is_shared || has_unsteady_file(mapping) ||
                       has_guard_regions;
    if (!(may_be_gone || may_hide_code()) || is_readable(address, 1))
        return true;
    if (may_hide_code() && (!may_be_gone || keys_deny(address))) {
        abandon_engine(TR_UNREADABLE_CODE);
    }
    return false;
}

bool mappings_find(uint64_t pc, struct code_range *found) {
    ASSERT(engine_is_locked());
    uint64_t address = real_address(pc);
    struct mapping *mapping = find(address);
    if (mapping && is_kernel_address(address)) {
        abandon_engine(TR_CALLS_VSYSCALL);
        return false;
    }
    if (!mapping || !can_read(mapping, address))
        return false;
    *found = range_in(mapping, address);
    /* The first instruction may reach into what comes next. */
    if (found->end - address < LONGEST_INSTRUCTION && (mapping = find(found->end)) &&
        can_read(mapping, found->end) && is_readable(found->end, 1)) {
        struct code_range next = range_in(mapping, found->end);
        *found = (struct code_range){page_start(address),
                                     address + LONGEST_INSTRUCTION,
                                     found->is_generated || next.is_generated,
                                     found->may_change || next.may_change,
                                     found->denials | next.denials,
                                     .has_alias = found->has_alias || next.has_alias};
    }
    found->start += pc - address;
    found->end += pc - address;
    return true;
}

/* --- Sealed memory ---------------------------------------------------------------------------- */

/* What the loader has made read-only after relocating it, such as a linkage table's pointers. */
static struct buffer sealed;

struct seal {
    struct tr_range range;
    bool is_relied_on;
};

static struct seal *end_of_seals(void) {
    return (struct seal *)(sealed.start + sealed.used);
}

bool mappings_rely_on(uint64_t address) {
    ASSERT(engine_is_locked());
    for (struct seal *at = (struct seal *)sealed.start; at < end_of_seals(); at++)
        if (is_within(at->range, address) && !engine.has_native_threads)
            return at->is_relied_on = true;
    return false;
}

/* A call from any other code might be for memory that is shared. */
static void seals_add(struct tr_range range, uint64_t pc) {
    enum { MOST_BYTES = 512 * sizeof(struct seal) }; /* as they are searched one by one */
    const struct tr_first_code *first = &engine.control->first_code;
    for (size_t i = 0; i < LENGTH(first->read_only) && sealed.used < MOST_BYTES; i++)
        if (is_within(first->read_only[i], pc) && buffer_reserve(&sealed, sizeof(struct seal)))
            *(struct seal *)buffer_take(&sealed, sizeof(struct seal)) = (struct seal){range, false};
}

/* Returns whether code may have relied on one of them. */
static bool seals_forget(struct tr_range changed) {
    bool was_relied_on = false;
    for (struct seal *at = end_of_seals(); at > (struct seal *)sealed.start; at--) {
        if (overlaps(at[-1].range, changed)) {
            was_relied_on |= at[-1].is_relied_on;
            at[-1] = end_of_seals()[-1];
            sealed.used -= sizeof *at;
        }
    }
    return was_relied_on;
}

/* --- System calls about memory ---------------------------------------------------------------- */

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
    bool was_relied_on = seals_forget(range);
    if (mappings_forget(range) || was_relied_on)
        cache_flush();
}

/* The call itself may take long, so other threads go on meanwhile. Code that they translate from
 * the range in that time is thrown away with the rest.
 *
 * A thread in flushed code could see a store that follows the call, and still go by the range's old
 * code or pointers. Only a broken program does that with what it unmaps. */
static long change_memory(struct thread *thread, struct tr_range range) {
    if (cache_overlaps(range))
        abandon(thread, TR_ADDRESS_CLASH);
    uint64_t generation = cache_generation();
    invalidate(range);
    if (cache_generation() != generation && syscall_in(&thread->cpu).number != SYS_munmap)
        cache_await_leavers();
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
    const struct syscall call = syscall_in(&thread->cpu);
    if (!(call.args[3] & MAP_FIXED) && !(call.args[2] & PROT_EXEC))
        return add_data(thread);
    long start =
        change_memory(thread, pages_at(call.args[0], call.args[3] & MAP_FIXED ? call.args[1] : 0));
    if (tr_is_error(start) || !(call.args[2] & PROT_EXEC))
        return start;
    struct maps_line line = {pages_at((uint64_t)start, call.args[1]), call.args[5],
                             .is_writable = call.args[2] & PROT_WRITE,
                             .is_shared = call.args[3] & MAP_SHARED,
                             .has_file = !(call.args[3] & MAP_ANONYMOUS)};
    invalidate(line.range);
    if (line.has_file) {
        areas_show_file(context_of(thread), (int)call.args[4], (uint64_t)start);
        allocators_note_file((int)call.args[4], line.range, call.args[5]);
        line.inode = files_note_mapping((int)call.args[4]);
        modules_note_descriptor((int)call.args[4], line.inode);
        line.is_shared |= !line.inode; /* so that code from an unknown file is checked */
    }
    if (call.args[2] & PROT_READ)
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
    const struct syscall call = syscall_in(&thread->cpu);
    if (call.args[3] & MREMAP_FIXED && cache_overlaps(pages_at(call.args[4], call.args[2])))
        abandon(thread, TR_ADDRESS_CLASH);
    if (call.args[3] & MREMAP_FIXED)
        invalidate(pages_at(call.args[4], call.args[2]));
    long start = change_memory(thread, pages_at(call.args[0], call.args[1]));
    if (!tr_is_error(start))
        invalidate(pages_at((uint64_t)start, call.args[2]));
    return start;
}

/* A segment's size is not among the arguments. Code in one is checked before each run anyway. */
static long change_segment(struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    if (call.number == SYS_shmat && call.args[2] & SHM_REMAP)
        invalidate((struct tr_range){call.args[1], UINT64_MAX});
    return change_memory(thread, pages_at(call.args[0], call.number == SYS_shmdt));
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
    const struct syscall call = syscall_in(&thread->cpu);
    struct tr_range range = pages_at(call.args[0], call.args[1]);
    struct pages pages = pages_in(range);
    if ((int)call.args[2] == MADV_DONTFORK || (int)call.args[2] == MADV_WIPEONFORK)
        not_inherited = (struct tr_range){MIN(not_inherited.start, range.start),
                                          MAX(not_inherited.end, range.end)};
    if (!discards((int)call.args[2]) || !(mappings_has_fixed(range) || pages.first < pages.end))
        resume_at(thread, runtime_plain_syscall);
    return change_memory(thread, range);
}

/* The kernel discards memory only for a process that advises itself. */
static long advise_process(struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    if (!discards((int)call.args[3]))
        resume_at(thread, runtime_plain_syscall);
    long result = add_data(thread);
    const struct iovec *ranges = (const struct iovec *)call.args[1];
    for (size_t i = 0;
         result > 0 && i < call.args[2] && is_readable((uint64_t)&ranges[i], sizeof *ranges); i++)
        invalidate(pages_at((uint64_t)ranges[i].iov_base, ranges[i].iov_len));
    return result;
}

/* A program that patches its files' code once is likely to do so again. */
static long protect_memory(struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    struct tr_range range = pages_at(call.args[0], call.args[1]);
    engine.patches_files |= mappings_has_fixed(range);
    long result = change_memory(thread, range);
    if (result == 0 && call.number == SYS_mprotect && call.args[2] == PROT_READ)
        seals_add(range, thread->pc);
    return result;
}

long memory_call(struct thread *thread) {
    ASSERT(engine_is_locked());
    const struct syscall call = syscall_in(&thread->cpu);
    mappings_note_call(&call);
    switch (call.number) {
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
        mappings_drop_code(pages_at(call.args[0], call.args[1]));
        uncounted_forget(pages_at(call.args[0], call.args[1]));
        allocators_forget(pages_at(call.args[0], call.args[1]));
        return change_memory(thread, pages_at(call.args[0], call.args[1]));
    default: /* both kinds of mprotect */
        return protect_memory(thread);
    }
}
