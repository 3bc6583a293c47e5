#include "guards.h"

#include "mappings.h"
#include "outputs.h"
#include "pieces.h"
#include "runtime.h"

#include <sys/mman.h>

/* Each can take two of the 65,530 mappings that a process may have. */
enum { MOST_GUARDS = 8192 };

/* Each lift doubles the samples that a page needs, up to a point. */
enum { MOST_DOUBLINGS = 6 };

static enum { UNUSED, IN_USE, GIVEN_UP } stage;
static size_t guard_count;
static uint64_t lift_count;

bool guards_are_possible(void) {
    return stage != GIVEN_UP && !is_in_library() && !engine.has_native_threads;
}

/* A thread that is asleep comes to the engine when it wakes. */
static void start_using(void) {
    stage = IN_USE;
    for (size_t number = 0; number < MOST_SYSCALLS; number++)
        if (!runtime_special_syscalls[number] && !outputs_are_harmless(number))
            runtime_special_syscalls[number] = SYSCALL_JUST_VISITS;
    runtime_special_syscalls[SYS_rt_sigprocmask] = SYSCALL_NEEDS_HELP;
    for (struct thread *thread = engine.threads; thread; thread = thread->next)
        thread->table_jump = runtime_miss;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

/* One that has been running since before the first guard is brought in by a flush. */
static bool can_all_fault(const struct thread *self) {
    static bool has_flushed;
    for (const struct thread *thread = engine.threads; thread; thread = thread->next) {
        if (thread == self || thread->can_fault ||
            __atomic_load_n(&thread->is_in_syscall, __ATOMIC_SEQ_CST))
            continue;
        if (!has_flushed)
            cache_flush();
        has_flushed = true;
        return false;
    }
    return true;
}

static bool overlaps_page(struct tr_range range, uint64_t page) {
    return overlaps(range, (struct tr_range){page, page + PAGE_BYTES});
}

/* A thread may be on another stack for now, or its own may have grown since we read its range. It
 * may have started at the very end. */
static bool has_stack(struct tr_range mapping) {
    for (const struct thread *thread = engine.threads; thread; thread = thread->next)
        if (is_within(mapping, thread->registers[RSP]) ||
            is_within(mapping, thread->first_stack_pointer - 1))
            return true;
    return false;
}

/* The kernel writes signal frames to a stack, and may be about to write for a call that sleeps. */
static bool may_be_in_the_way(const struct thread *self, uint64_t page, struct tr_range mapping) {
    for (const struct thread *thread = engine.threads; thread; thread = thread->next)
        if (thread->is_changing_memory || overlaps_page(thread->signal_stack, page))
            return true;
    if (has_stack(mapping))
        return true;
    for (const struct thread *thread = engine.threads; thread; thread = thread->next) {
        struct call call = thread->last_call;
        if (thread != self && outputs_find(&call, overlaps_page, page))
            return true;
    }
    return false;
}

/* Such a program puts trampolines on its stacks, and we cannot know those of its coroutines. */
static bool has_executable_stack(const struct thread *thread) {
    struct code_range unused;
    return mappings_find(thread->first_stack_pointer - 1, &unused);
}

static void guard(struct thread *thread, struct page *page, struct tr_range mapping) {
    if (stage == UNUSED && has_executable_stack(thread)) {
        guards_give_up();
        return;
    }
    if (stage == UNUSED)
        start_using();
    if (can_all_fault(thread) && !may_be_in_the_way(thread, page->address, mapping) &&
        KERNEL(mprotect, page->address, PAGE_BYTES, PROT_READ | PROT_EXEC) == 0) {
        page->is_guarded = true;
        guard_count++;
        pieces_drop(page->address, false);
    }
}

/* A block of a guarded page is checked only if it may reach into the next. */
void guards_consider(struct thread *thread) {
    thread->heat = 0;
    struct page *page = page_find(thread->pc);
    if (page && page->is_guarded && page_start(thread->pc + LONGEST_INSTRUCTION) != page->address)
        page = page_get(page->address + PAGE_BYTES);
    struct tr_range mapping;
    if (!page || page->is_guarded || page->must_stay_open || ++page->samples < 1 << page->lifts)
        return;
    page->samples = 0;
    if (guards_are_possible() && guard_count < MOST_GUARDS &&
        thread->actions[SIGSEGV].handler != (uint64_t)SIG_IGN &&
        mappings_can_guard(page->address, &mapping))
        guard(thread, page, mapping);
}

/* The code goes first, so that no thread runs it after the write. */
void guards_lift(struct tr_range range) {
    struct pages pages = pages_in(range);
    for (struct page *page = pages.first; page < pages.end; page++) {
        if (!page->is_guarded)
            continue;
        pieces_drop(page->address, true);
        KERNEL(mprotect, page->address, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC);
        page->is_guarded = false;
        page->lifts = (uint8_t)MIN(page->lifts + 1, MOST_DOUBLINGS);
        guard_count--;
        lift_count++;
    }
}

void guards_give_up(void) {
    guards_lift((struct tr_range){0, UINT64_MAX});
    stage = GIVEN_UP;
}

/* A thread that was stopped in code which has since been spoilt is still to fault. */
void guards_end_faults(void) {
    static uint64_t lifts_awaited;
    guards_give_up();
    if (lifts_awaited == lift_count)
        return;
    cache_flush();
    cache_await_leavers();
    lifts_awaited = lift_count;
}

static bool lift_each(struct tr_range range, uint64_t is_for_good) {
    guards_lift(range);
    for (struct pages pages = pages_in(range); pages.first < pages.end; pages.first++)
        pages.first->must_stay_open |= is_for_good;
    return false;
}

/* A thread that ends is unlisted before the kernel writes for it. */
void guards_make_way(struct thread *thread) {
    const struct call *call = &thread->last_call;
    const stack_t *stack = (const stack_t *)call->arguments[0];
    if (call->number == SYS_sigaltstack && is_readable((uint64_t)stack, sizeof *stack)) {
        thread->signal_stack =
            (struct tr_range){(uint64_t)stack->ss_sp, (uint64_t)stack->ss_sp + stack->ss_size};
        guards_lift(thread->signal_stack);
    }
    if (guard_count > 0 || (call->number == SYS_exit && guards_are_possible()))
        outputs_find(call, lift_each, call->number == SYS_exit);
}

static bool look_for_stack(const struct maps_line *line, void *context) {
    const struct tr_range *range = context;
    if (overlaps(line->range, *range) && has_stack(line->range))
        guards_give_up();
    return line->range.end < range->end;
}

void guards_watch_for_stack(struct tr_range range) {
    if (guards_are_possible())
        maps_read(look_for_stack, &range);
}

/* Another thread may have lifted the guard first, or spoilt the code. A fault that is the program's
 * own just comes again. */
bool guards_take_fault(struct thread *thread, const siginfo_t *info) {
    if (info->si_code == SEGV_ACCERR)
        guards_lift((struct tr_range){(uint64_t)info->si_addr, (uint64_t)info->si_addr + 1});
    if (info->si_code <= 0 || thread->lifts_seen == lift_count)
        return false;
    thread->lifts_seen = lift_count;
    return true;
}

void guards_hold_back(struct thread *thread, uint64_t *mask) {
    if (__atomic_load_n(&stage, __ATOMIC_SEQ_CST) != IN_USE)
        return;
    thread->held_back |= *mask & signal_bit(SIGSEGV);
    *mask &= ~thread->held_back;
    thread->can_fault = true;
}

void guards_prepare(struct thread *thread) {
    if (__atomic_load_n(&stage, __ATOMIC_SEQ_CST) == IN_USE &&
        (thread->is_masked || !thread->can_fault)) {
        mask_signals();
        guards_hold_back(thread, &thread->signal_mask);
    }
}
