/* The dispatcher: the ways into the engine, the choice of code, and the ways out.
 *
 * A thread comes here from runtime.S, with its registers saved in its context. It replays its event
 * buffer, takes the lock, and has its system call or request served. The dispatcher then finds or
 * builds a fragment for its pc and resumes it there, or else lets it go native. */
#include "core/dispatch.h"

#include "core/cache.h"
#include "core/clocks.h"
#include "core/fragments.h"
#include "core/jit.h"
#include "core/overhead.h"
#include "core/recording.h"
#include "core/requests.h"
#include "core/sandbox.h"
#include "core/signals.h"
#include "core/syscalls.h"
#include "core/turns.h"
#include "core/waits.h"
#include "core/writers.h"
#include "exec.h"
#include "models/analysis.h"
#include "models/heap.h"
#include "pmu/pmu.h"
#include "x86/decode.h"
#include "x86/links.h"
#include "x86/native.h"
#include "x86/pmu.h"
#include "x86/runtime.h"

/* --- Choosing code ---------------------------------------------------------------------------- */

/* Finds the code that a thread is to run next. */

static struct block *block_with_code(uint64_t pc) {
    struct block *block = block_find(pc);
    return block && block->code ? block : NULL;
}

static bool is_first_tier(uint64_t pc) {
    const struct block *block = block_with_code(pc);
    return block && !block->is_hot;
}

static const uint8_t *step_to_sample(struct thread *thread) {
    const struct block *block = countdown_is_near(thread) ? block_find(thread->pc) : NULL;
    return block && block->is_hot ? recording_code(thread) : NULL;
}

static struct translation find_or_make(struct thread *thread, bool is_indirect) {
    const struct block *block = block_with_code(thread->pc);
    if (block && is_indirect && !block->has_lookup_entry) {
        if (!fragment_make_lookup_entry(thread->pc))
            return (struct translation){.obstacle = KIND_PLAIN};
        block = block_with_code(thread->pc); /* that may have moved it, or flushed */
    }
    return block ? (struct translation){.code = block->code}
                 : fragment_make(thread, thread->pc, TIER_FIRST, is_indirect);
}

/* Finds or makes the code for the thread's pc, under the lock. With `is_indirect`, the table of
 * indirect branches will lead there too. */
static struct translation translate(struct thread *thread, bool is_indirect) {
    if (!writers_heed(thread)) {
        abandon_engine(TR_CHANGED_UNSEEN);
        return (struct translation){.obstacle = KIND_UNKNOWN};
    }
    if (engine.pmu && !pmu_heed(thread))
        return (struct translation){.obstacle = KIND_PLAIN};
    if (rseq_abort_if_begun(thread))
        return (struct translation){.obstacle = KIND_RESTARTABLE};
    if (thread->failed_fragment)
        jit_fail(thread->failed_fragment, thread->pc);
    thread->failed_fragment = 0;
    struct block *sought = is_indirect ? block_find(thread->pc) : NULL;
    if (sought && sought->has_lookup_entry)
        lookup_entry_put_first(sought);
    const uint8_t *recorded = recording_next(thread) ?: step_to_sample(thread);
    if (recorded)
        return (struct translation){.code = recorded};
    struct translation found = find_or_make(thread, is_indirect);
    while (found.has_loaded)
        found = find_or_make(thread, is_indirect);
    return found;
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
    struct native_frame *frame = native_frame_make(thread);
    if (engine.pmu)
        pmu_lose(thread);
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
    if (thread->wait.after) {
        syscall_set_argument(&thread->cpu, thread->wait.index, thread->wait.argument);
        waits_end(thread, thread->pc, syscall_result(&thread->cpu));
    }
    if (thread->turn.is_pending)
        turns_take(thread);
    if (clocks_want_plain_counters(thread))
        clocks_use_plain_counters(thread);
    for (;; is_indirect = false) {
        thread->generation = 0; /* it is in no code, and holds up no flush */
        siblings_wait_if_stopped(thread);
        struct translation found = {.obstacle = KIND_UNKNOWN};
        long faults = footprint_watch();
        if (!engine.is_abandoned)
            found = translate(thread, is_indirect);
        footprint_unwatch(faults);
        if (engine.is_abandoned)
            abandon(thread, TR_UNKNOWN_INSTRUCTION);
        ASSERT(!found.code || cache_is_current(found.code));
        if (found.code)
            resume_at(thread, found.code);
        if (found.obstacle == KIND_CUT_OFF)
            send_to_fault(thread);
        if (found.obstacle != KIND_MARKER)
            abandon(thread, found.obstacle == KIND_PLAIN ? TR_NO_MEMORY : loss_for(found.obstacle));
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

/* A routine entry to the engine needs no lock, since the table of indirect branches leads back to
 * the block. Near a sample that will not do, as the block may be a trace. */
void engine_run(struct thread *thread) {
    ASSERT(is_running_as(thread));
    overhead_start_clock(thread);
    bool is_probe = analysis_is_routine(thread) && recording_is_due(thread);
    bool is_routine = irregular_catch_up(thread) || analysis_is_routine(thread);
    bool has_memory = analysis_catch_up(thread, true);
    is_routine |= exact_of(thread) && exact_came_for_stack(exact_of(thread));
    is_routine |=
        heap_catch_up(thread, stack_pointer_in(&thread->cpu), function_result(&thread->cpu));
    is_routine = is_routine && !is_probe && !countdown_is_near(thread) &&
                 !clocks_want_plain_counters(thread);
    if (thread->notes.awaits_answer)
        pmu_answer(thread);
    if (thread->pmu.has_overflows)
        pmu_announce(thread);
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
    if (thread->reason == REASON_PROBE || (is_probe && is_first_tier(thread->pc)))
        recording_note_probe(thread);
    dispatch(thread, thread->reason == REASON_MISS);
}
