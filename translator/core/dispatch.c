/* The dispatcher: the ways into the engine, the choice of code, and the ways out.
 *
 * A thread comes here from runtime.S, with its registers saved in its context. It replays its event
 * buffer, takes the lock, and has its system call or request served. The dispatcher then finds or
 * builds a fragment for its pc and resumes it there, or else lets it go native. */
#include "core/dispatch.h"

#include "core/cache.h"
#include "core/fragments.h"
#include "core/jit.h"
#include "core/mappings.h"
#include "core/overhead.h"
#include "core/requests.h"
#include "core/sandbox.h"
#include "core/signals.h"
#include "core/syscalls.h"
#include "core/writers.h"
#include "exec.h"
#include "models/analysis.h"
#include "x86/decode.h"
#include "x86/irregular.h"
#include "x86/native.h"
#include "x86/runtime.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <elf.h>
#include <signal.h>
#include <sys/mman.h>

/* --- Choosing code ---------------------------------------------------------------------------- */

/* Finds the code that a thread is to run next. */

static struct block *block_with_code(uint64_t pc) {
    struct block *block = block_find(pc);
    return block && block->code ? block : NULL;
}

static const uint8_t *step_to_sample(struct thread *thread) {
    const struct block *block = countdown_is_near(thread) ? block_find(thread->pc) : NULL;
    return block && block->is_hot ? recording_code(thread) : NULL;
}

/* Finds or makes the code for the thread's pc, under the lock. With `is_indirect`, the table of
 * indirect branches will lead there too. */
static struct translation translate(struct thread *thread, bool is_indirect) {
    if (!writers_heed(thread)) {
        tr_note_loss(engine.control, TR_CHANGED_UNSEEN, NULL);
        engine.is_abandoned = true;
        return (struct translation){.obstacle = KIND_UNKNOWN};
    }
    if (rseq_abort_if_begun(thread))
        return (struct translation){.obstacle = KIND_RESTARTABLE};
    if (thread->failed_fragment)
        jit_fail(thread->failed_fragment, thread->pc);
    thread->failed_fragment = 0;
    const uint8_t *recorded = recording_next(thread) ?: step_to_sample(thread);
    if (recorded)
        return (struct translation){.code = recorded};
    const struct block *block = block_with_code(thread->pc);
    if (block && is_indirect && !block->has_lookup_entry) {
        if (!fragment_make_lookup_entry(thread->pc))
            return (struct translation){.obstacle = KIND_PLAIN};
        block = block_with_code(thread->pc); /* that may have moved it, or flushed */
    }
    return block ? (struct translation){.code = block->code}
                 : fragment_make(thread, thread->pc, TIER_FIRST, is_indirect);
}

/* --- Leaving the engine ----------------------------------------------------------------------- */

void resume_at(struct thread *thread, const void *destination) {
    ASSERT(engine_is_locked());
    ASSERT(is_running_as(thread));
    thread->destination = destination;
    thread->table_jump = cache_table_jump;
    thread->generation = cache_generation();
    engine_unlock();
    overhead_stop_clock(thread);
    runtime_resume();
}

void dismiss(struct thread *thread) {
    thread_retire(thread);
    analysis_free(thread);
    mode_update();
    if (!engine.threads || thread->actions != engine.actions)
        actions_give_back(thread->actions);
    sigaction_patch_update();
}

void go_native(struct thread *thread) {
    ASSERT(engine_is_locked());
    ASSERT(is_running_as(thread));
    mask_signals();
    x87_fix_fpu(thread);
    struct native_frame *frame = (struct native_frame *)thread->registers[RSP] - 1;
    frame->signal_mask = thread->signal_mask;
    memcpy(frame->registers, thread->registers, sizeof frame->registers);
    frame->flags = thread->flags;
    frame->pc = real_address(thread->pc);
    dismiss(thread);
    bool unmaps_engine = give_memory_back(thread);
    engine.has_native_threads = true;
    thread_set_self(NULL);
    engine_unlock();
    runtime_go_native(thread, frame, unmaps_engine);
}

static void await_others(const struct thread *self) {
    enum { MOST_MILLISECONDS = 5000 };
    int waited = 0;
    do {
        for (struct thread *thread = engine.threads; thread; thread = thread->next)
            thread->table_jump = thread->on_notice = runtime_leave;
        engine_unlock();
        KERNEL(nanosleep, &((struct timespec){0, 1000000}), NULL);
        engine_lock();
    } while (threads_any_other(self, true) && ++waited < MOST_MILLISECONDS);
}

/* The second wait is for a thread that had just entered a handler of ours. */
void release_others(struct thread *thread) {
    ASSERT(engine_is_locked());
    if (engine.is_released || !threads_any_other(thread, false))
        return;
    mask_signals();
    engine.is_abandoned = engine.is_released = true;
    thread->generation = 0;
    cache_flush();
    sigaction_patch_update();
    await_others(thread);
    actions_give_back(engine.actions);
    await_others(thread);
}

/* In the library the other threads have sets of their own, which need not suffer. */
void abandon(struct thread *thread, enum tr_loss loss) {
    tr_note_loss(engine.control, loss, NULL);
    engine.is_abandoned = engine.is_released || is_in_commands_process(thread);
    cache_flush();
    if (is_in_commands_process(thread))
        release_others(thread);
    go_native(thread);
}

/* The processor gives the program the right fault. Should another thread make the address
 * executable first, the fault never comes, and the host knows that the counts are not whole. */
static _Noreturn void send_to_fault(struct thread *thread) {
    thread->awaits_fault = true;
    __atomic_add_fetch(&engine.control->awaited_faults, 1, __ATOMIC_SEQ_CST);
    resume_at(thread, (const void *)real_address(thread->pc));
}

void dispatch(struct thread *thread, bool is_indirect) {
    ASSERT(engine_is_locked());
    ASSERT(is_running_as(thread));
    overhead_start_clock(thread);
    for (;; is_indirect = false) {
        thread->generation = 0; /* it is in no code, and holds up no flush */
        siblings_wait_if_stopped(thread);
        struct translation found = {.obstacle = KIND_UNKNOWN};
        if (!engine.is_abandoned)
            found = translate(thread, is_indirect);
        if (engine.is_abandoned)
            abandon(thread, TR_UNKNOWN_INSTRUCTION);
        ASSERT(!found.code || cache_is_current(found.code));
        if (found.code)
            resume_at(thread, found.code);
        if (found.obstacle == KIND_CUT_OFF)
            send_to_fault(thread);
        if (found.obstacle == KIND_RESTARTABLE)
            abandon(thread, TR_RESTARTABLE);
        if (found.obstacle != KIND_MARKER)
            abandon(thread, found.obstacle == KIND_USES_GS   ? TR_USES_GS
                            : found.obstacle == KIND_UNKNOWN ? TR_UNKNOWN_INSTRUCTION
                                                             : TR_NO_MEMORY);
        enum outcome outcome = request_serve(thread);
        if (outcome == HAS_NO_MEMORY)
            abandon(thread, TR_NO_MEMORY);
        if (outcome == HAS_UNSEEN_HANDLER)
            abandon(thread, TR_ESCAPED);
        if (outcome == GOES_NATIVE)
            go_native(thread);
    }
}

/* --- Entering the engine ---------------------------------------------------------------------- */

/* The ways into the engine. */

enum { FLAGS_AT_START = 0x202 };

/* A routine entry to the engine needs no lock, since the table of indirect branches leads back to
 * the block. Near a sample that will not do, as the block may be a trace. */
void engine_run(struct thread *thread) {
    ASSERT(is_running_as(thread));
    overhead_start_clock(thread);
    bool is_routine = irregular_finish(thread, thread->registers) || analysis_is_routine(thread);
    bool has_memory = analysis_catch_up(thread, true);
    is_routine = is_routine && !countdown_is_near(thread);
    if (thread->reason == REASON_SYSCALL)
        analysis_announce_later(thread);
    else
        analysis_announce(thread);
    if (has_memory && (is_routine || request_serve_read(thread))) {
        thread->destination = runtime_lookup;
        overhead_stop_clock(thread);
        runtime_resume();
    }
    engine_lock();
    if (!has_memory)
        abandon(thread, TR_NO_MEMORY);
    if (thread->reason == REASON_SYSCALL)
        syscall_handle(thread);
    if (thread->reason == REASON_PROBE)
        recording_note_probe(thread);
    dispatch(thread, thread->reason == REASON_MISS);
}

static _Noreturn void run_first(struct thread *thread, void *unused) {
    (void)unused;
    dispatch(thread, false);
}

/* Returns NULL, having noted the loss, or a thread that needs only its registers. */
static struct thread *admit(int32_t process, uint64_t signal_mask) {
    if (!cache_set_up()) {
        tr_note_loss(engine.control, TR_NO_MEMORY, NULL);
        return NULL;
    }
    struct thread *thread = thread_new(process);
    if (!thread)
        return NULL;
    syscalls_set_up();
    actions_take_over(engine.actions);
    thread_set_self(thread);
    siblings_join(thread);
    thread->signal_mask = signal_mask;
    thread->flags = FLAGS_AT_START;
    return thread;
}

/* The stack has argc, the arguments, the environment and then the auxiliary vector. */
static uint64_t auxiliary_value(const uint64_t *stack, uint64_t type) {
    for (stack += 1 + *stack + 1; *stack++;)
        continue;
    while (stack[0] != AT_NULL && stack[0] != type)
        stack += 2;
    return stack[1];
}

void engine_start(uint64_t entry, uint64_t signal_mask, uint64_t *stack) {
    engine.control = (struct tr_control *)TR_CONTROL_ADDRESS;
    engine_lock();
    footprint_start();
    size_t control_bytes =
        tr_control_bytes(engine.control->context_limit, engine.control->tree_nodes);
    KERNEL(madvise, engine.control, control_bytes, MADV_DONTDUMP);
    engine.wanted = engine.control->wanted & TR_WEIGHED;
    mode_update();
    limits_read();
    engine.uses_classes = true;
    engine.counts_overhead = !engine.control->sampling.period;
    decoder_set_up(auxiliary_value(stack, AT_HWCAP2) & HWCAP2_FSGSBASE);
    struct thread *thread = admit(engine.control->process, signal_mask);
    if (thread) {
        sandbox_inherit(thread);
        thread->pc = entry;
        context_of(thread)->processes++;
        thread->registers[RSP] = (uint64_t)stack;
        runtime_call_on_stack(thread, NULL, run_first);
    }
    cache_take_down(); /* the program may need the room */
    KERNEL(rt_sigprocmask, SIG_SETMASK, &signal_mask, NULL, MASK_BYTES);
}

static enum tr_loss obstacle_to_entering(void) {
    uint64_t gs = 0, shadow_stack = 0;
    if (engine.is_released)
        return TR_SANDBOXED;
    KERNEL(arch_prctl, ARCH_GET_GS, &gs);
    __asm__ volatile("rdsspq %0" : "+r"(shadow_stack)); /* does nothing without one */
    return gs ? TR_USES_GS : shadow_stack ? TR_SHADOW_STACK : TR_NOTHING_LOST;
}

/* Code may have changed in any way while no thread was watching. */
static void reset_for_entry(const struct tr_entry *entry) {
    engine.control = entry->control;
    runtime_masks_on_entry = true; /* native threads may have set up anything */
    decoder_set_up(entry->has_fsgsbase);
    rseq_set_up(entry->rseq_offset);
    if (engine.threads)
        return;
    cache_flush();
    mappings_forget((struct tr_range){0, UINT64_MAX});
    pages_remove(pages_in((struct tr_range){0, UINT64_MAX}));
    engine.wanted = 0;
    engine.counts_overhead = false;
    engine.mode = (struct mode){0};
    engine.has_native_threads = entry->has_other_threads;
    engine.fixed_count = entry->fixed_count;
    memcpy(engine.fixed, entry->fixed, sizeof engine.fixed);
}

enum tr_loss engine_enter(const struct tr_entry *entry, const uint64_t *callee_saved) {
    static const enum reg saved[] = {RBX, RBP, R12, R13, R14, R15};
    uint64_t all = UINT64_MAX, signal_mask = 0;
    enum tr_loss obstacle = obstacle_to_entering();
    if (obstacle)
        return obstacle;
    /* A native thread forks without the lock, and its holder does not exist in the child. */
    int32_t process = (int32_t)KERNEL(getpid, 0);
    if (engine_is_locked() && __atomic_load_n(&engine.process, __ATOMIC_SEQ_CST) != process)
        return TR_FORKED_MIDWAY;
    __atomic_store_n(&engine.process, process, __ATOMIC_SEQ_CST);
    KERNEL(rt_sigprocmask, SIG_SETMASK, &all, &signal_mask, MASK_BYTES);
    engine_lock();
    reset_for_entry(entry);
    struct thread *thread = admit(process, signal_mask);
    if (thread) {
        for (size_t i = 0; i < LENGTH(saved); i++)
            thread->registers[saved[i]] = callee_saved[i];
        thread->pc = callee_saved[LENGTH(saved)];
        thread->registers[RSP] = (uint64_t)&callee_saved[LENGTH(saved) + 1];
        thread->registers[RAX] = TR_NOTHING_LOST;
        hold(thread, entry->wanted);
        runtime_call_on_stack(thread, NULL, run_first);
    }
    engine_unlock();
    KERNEL(rt_sigprocmask, SIG_SETMASK, &signal_mask, NULL, MASK_BYTES);
    return TR_NO_MEMORY;
}
