#include "dispatch.h"

#include "actions.h"
#include "cache.h"
#include "exec_request.h"
#include "overhead.h"
#include "requests.h"
#include "room.h"
#include "runtime.h"
#include "siblings.h"
#include "sigaction_patch.h"
#include "trace/duties.h"
#include "trace/tracer.h"
#include "translate.h"
#include "x87.h"

void resume_at(struct thread *thread, const void *destination) {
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
    overhead_start_clock(thread);
    for (;; is_indirect = false) {
        thread->generation = 0; /* it is in no code, and holds up no flush */
        siblings_wait_if_stopped(thread);
        struct translation found = {.obstacle = KIND_UNKNOWN};
        if (!engine.is_abandoned)
            found = translate(thread, is_indirect);
        if (engine.is_abandoned)
            abandon(thread, TR_UNKNOWN_INSTRUCTION);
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
