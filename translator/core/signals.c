/* The program's signal handlers, and the delivery of signals to them.
 *
 * The kernel has our handler in place of each of the program's. A signal that finds its thread in
 * translated code is delivered at once: x86/recover.c makes the frame the program's own, and the
 * program's handler runs translated on it. One that finds its thread in the engine is sent again,
 * and arrives as the thread leaves. */
#include "core/signals.h"

#include "core/dispatch.h"
#include "core/requests.h"
#include "core/writers.h"
#include "models/analysis.h"
#include "models/heap.h"
#include "x86/recover.h"
#include "x86/runtime.h"

#include <signal.h>

/* --- Handlers --------------------------------------------------------------------------------- */

enum { HAS_RESTORER = 0x04000000 };

static bool is_handler(const struct action *action) {
    return action->handler > (uint64_t)SIG_IGN;
}

/* A fault that will kill a command comes to us first, so that its counts and its core are true. */
static bool needs_ours(int number, const struct action *action) {
    bool is_fault = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE;
    return is_handler(action) || ((is_fault || number == NOTICE_SIGNAL) &&
                                  action->handler == (uint64_t)SIG_DFL && !is_in_library());
}

static long install(int number, const struct action *action) {
    struct action ours = {(uint64_t)runtime_signal, action->flags | SA_SIGINFO, action->restorer,
                          UINT64_MAX};
    enum { FIRST_FOR_PROGRAMS = 34 }; /* of the signals that queue */
    runtime_masks_on_entry |=
        is_handler(action) && (action->flags & SA_RESETHAND || number >= FIRST_FOR_PROGRAMS);
    /* A notice must not use the handler up. actions_use() sees to that. */
    if (number == SIGFPE && !is_in_library())
        ours.flags &= ~(uint64_t)SA_RESETHAND;
    if (!is_handler(action))
        ours.flags = SA_SIGINFO | SA_ONSTACK | HAS_RESTORER;
    return KERNEL(rt_sigaction, number, needs_ours(number, action) ? &ours : action, NULL,
                  MASK_BYTES);
}

/* A native thread may have changed it since we last looked. */
static bool is_ours(int number, struct action *in_kernel) {
    return KERNEL(rt_sigaction, number, NULL, in_kernel, MASK_BYTES) == 0 &&
           in_kernel->handler == (uint64_t)runtime_signal;
}

void actions_take_over(struct action *actions) {
    ASSERT(engine_is_locked());
    for (int number = 1; number < SIGNALS; number++) {
        struct action in_kernel = {0};
        if (is_ours(number, &in_kernel))
            continue;
        actions[number] = in_kernel;
        if (needs_ours(number, &in_kernel))
            install(number, &in_kernel);
    }
}

void actions_give_back(const struct action *actions) {
    ASSERT(engine_is_locked());
    for (int number = 1; number < SIGNALS; number++) {
        struct action in_kernel = {0};
        if (needs_ours(number, &actions[number]) && is_ours(number, &in_kernel))
            KERNEL(rt_sigaction, number, &actions[number], NULL, MASK_BYTES);
    }
}

bool actions_any_unseen(void) {
    for (int number = 1; number < SIGNALS; number++) {
        struct action in_kernel = {0};
        if (!is_ours(number, &in_kernel) && is_handler(&in_kernel))
            return true;
    }
    return false;
}

/* A native thread takes a signal without the lock, and must then find the new action. */
static long replace(struct action *actions, int number, struct action wish) {
    struct action kept = actions[number];
    /* It can have got ours from the kernel, and be putting it back. */
    if (wish.handler == (uint64_t)runtime_signal)
        wish = kept;
    wish.mask &= ~(UINT64_C(1) << (SIGKILL - 1) | UINT64_C(1) << (SIGSTOP - 1));
    actions[number] = wish;
    long status = install(number, &wish);
    if (status != 0)
        actions[number] = kept;
    return status;
}

long actions_replace(struct action *actions, int number, const struct action *given,
                     struct action *old) {
    ASSERT(engine_is_locked());
    if (number < 1 || number >= SIGNALS)
        return -EINVAL;
    struct action before = {0};
    if (is_ours(number, &before))
        before = actions[number];
    long status = given ? replace(actions, number, *given) : 0;
    /* The kernel writes there first, to find out whether we can. */
    if (old && status == 0 && (status = KERNEL(rt_sigaction, number, NULL, old, MASK_BYTES)) == 0)
        *old = before;
    return status;
}

long actions_change(struct action *actions, long number, uint64_t given, uint64_t old,
                    long mask_bytes) {
    if (mask_bytes != MASK_BYTES)
        return -EINVAL;
    if (given && !is_readable(given, sizeof(struct action)))
        return -EFAULT;
    return actions_replace(actions, (int)number, (const struct action *)given,
                           (struct action *)old);
}

/* The action for a signal that has just arrived. A handler for one use is used up. */
static struct action actions_use(struct action *actions, int number) {
    struct action action = actions[number];
    if (is_handler(&action) && action.flags & SA_RESETHAND) {
        actions[number].handler = (uint64_t)SIG_DFL;
        install(number, &actions[number]);
    }
    return action;
}

/* --- Delivery --------------------------------------------------------------------------------- */

struct arrival {
    int number;
    siginfo_t *info;
    ucontext_t *ucontext;
};

static uint64_t *mask_in(ucontext_t *ucontext) {
    return (uint64_t *)&ucontext->uc_sigmask;
}

static uint64_t mask_for_handler(const struct action *action, int number, uint64_t blocked) {
    return blocked | action->mask | (action->flags & SA_NODEFER ? 0 : signal_bit(number));
}

static _Noreturn void send_again(const struct arrival *arrival) {
    long process = KERNEL(getpid, 0), self = KERNEL(gettid, 0);
    if (KERNEL(rt_tgsigqueueinfo, process, self, arrival->number, arrival->info) == -ENOSYS)
        KERNEL(tgkill, process, self, arrival->number); /* a filter allows one or the other */
    runtime_sigreturn((uint64_t)arrival->ucontext);
}

static bool is_in_engine(const struct thread *thread, ucontext_t *ucontext) {
    return (uint64_t)thread->stack_top - ucontext_stack_pointer(ucontext) < STACK_BYTES;
}

/* The engine goes on with all signals blocked, and this one arrives again as the thread leaves. */
static _Noreturn void put_off(struct thread *thread, const struct arrival *arrival) {
    thread->signal_mask = *mask_in(arrival->ucontext);
    thread->is_masked = true;
    *mask_in(arrival->ucontext) = UINT64_MAX;
    send_again(arrival);
}

/* With no handler, the signal is sent again, to take its course at the program's own ucontext. */
static _Noreturn void pass_on(const struct action *action, const struct arrival *arrival) {
    KERNEL(rt_sigaction, arrival->number, action, NULL, MASK_BYTES);
    send_again(arrival);
}

static bool gives_own_address(int number) {
    return number == SIGILL || number == SIGFPE || number == SIGTRAP || number == SIGSYS;
}

/* The signal may be about to kill the thread. */
static void catch_up(struct thread *thread, const ucontext_t *ucontext) {
    if (!thread->analysis && !heap_mode)
        return;
    thread->pc = ucontext_pc(ucontext);
    set_stack_pointer(&thread->cpu, ucontext_stack_pointer(ucontext));
    engine_unlock();
    if (thread->analysis)
        analysis_catch_up(thread, false);
    heap_catch_up(thread, ucontext_stack_pointer(ucontext), (uint64_t)ucontext_result(ucontext));
    engine_lock();
}

/* Takes the lock, and makes the ucontext the program's own. */
static void interrupt(struct thread *thread, ucontext_t *ucontext) {
    engine_lock();
    recover(thread, ucontext);
    writers_note_result(thread, ucontext_pc(ucontext), ucontext_result(ucontext));
    catch_up(thread, ucontext);
}

static bool follows_calls(const struct thread *thread) {
    return engine.mode.flags & LOGS_CALLS && thread->analysis && !thread->pauses;
}

static void log_handler(struct thread *thread, const struct arrival *arrival) {
    if (queue_is_announcement(arrival->info))
        request_begin_handler(thread, arrival->number, (uint64_t)arrival->ucontext);
    if (follows_calls(thread))
        frames_begin_handler(&thread->analysis->frames, arrival->ucontext);
    if (exact_of(thread))
        exact_begin_handler(exact_of(thread), (uint64_t)arrival->ucontext);
}

/* The kernel is to restore everything, but to the runtime in place of the program's pc. */
static void come_back_to_engine(struct thread *thread, ucontext_t *ucontext) {
    recover_return(thread, ucontext);
    ucontext_set_pc(ucontext, runtime_dispatch);
}

static _Noreturn void leave_by(struct thread *thread, ucontext_t *ucontext) {
    come_back_to_engine(thread, ucontext);
    engine_unlock();
    runtime_sigreturn((uint64_t)ucontext);
}

/* If the signal does not kill after all, the thread must come back to us. */
static _Noreturn void leave_to_kernel(struct thread *thread, const struct action *action,
                                      const struct arrival *arrival) {
    if (action->handler == (uint64_t)SIG_IGN || arrival->info->si_code <= 0)
        come_back_to_engine(thread, arrival->ucontext);
    analysis_close_buffer(thread);
    engine_unlock();
    pass_on(action, arrival);
}

/* The program has set the trap flag, and would go on to step our code. The first trap always comes
 * before any instruction of its own has run, so a native thread returns from it unseen. */
static _Noreturn void step_natively(struct thread *thread, const struct arrival *arrival) {
    ucontext_enter_handler(thread, thread->actions[SIGTRAP].restorer, arrival->number,
                           arrival->info, arrival->ucontext);
    ucontext_pop_restorer(thread, arrival->ucontext);
    thread->is_masked = true;
    thread->signal_mask = UINT64_MAX;
    abandon(thread, TR_TRACED);
}

/* It was meant for a thread in the program's code. A call that has begun since is made again. */
static _Noreturn void take_notice(struct thread *thread, ucontext_t *ucontext) {
    ucontext_restart_call(thread, ucontext);
    interrupt(thread, ucontext);
    leave_by(thread, ucontext);
}

static _Noreturn void deliver(struct thread *thread, void *argument) {
    struct arrival arrival = *(struct arrival *)argument;
    if (notices_is_signal(arrival.info))
        take_notice(thread, arrival.ucontext);
    uint64_t found_at = ucontext_pc(arrival.ucontext);
    uint64_t blocked =
        *(ucontext_waiting_mask(thread, arrival.ucontext) ?: mask_in(arrival.ucontext));
    interrupt(thread, arrival.ucontext);
    if (arrival.number == SIGTRAP && arrival.info->si_code == TRAP_TRACE)
        step_natively(thread, &arrival);
    if (gives_own_address(arrival.number) && arrival.info->si_code > 0 &&
        arrival.info->si_addr == (void *)found_at)
        arrival.info->si_addr = (void *)ucontext_pc(arrival.ucontext);
    struct action action = actions_use(thread->actions, arrival.number);
    if (action.handler <= (uint64_t)SIG_IGN)
        leave_to_kernel(thread, &action, &arrival);
    ucontext_enter_handler(thread, action.handler, arrival.number, arrival.info, arrival.ucontext);
    log_handler(thread, &arrival);
    heap_begin_handler(thread, (uint64_t)arrival.ucontext);
    thread->is_masked = true;
    thread->signal_mask = mask_for_handler(&action, arrival.number, blocked);
    dispatch(thread, false);
}

/* A handler that a native thread installed may call ours as the one before it, with signals
 * unblocked, so the native path takes no lock. */
uint64_t engine_signal(int number, void *info, void *ucontext) {
    struct arrival arrival = {number, info, ucontext};
    struct thread *thread = thread_find_self();
    bool is_from_kernel = ucontext_is_from_kernel(ucontext, __builtin_frame_address(0));
    if (thread && is_from_kernel && is_in_engine(thread, ucontext))
        put_off(thread, &arrival);
    if (thread && is_from_kernel)
        runtime_call_on_stack(thread, &arrival, deliver);
    if (is_from_kernel && notices_is_signal(info))
        runtime_sigreturn((uint64_t)ucontext);
    struct action action = actions_use(engine.actions, number);
    if (action.handler <= (uint64_t)SIG_IGN)
        pass_on(&action, &arrival);
    if (is_from_kernel) {
        uint64_t mask = mask_for_handler(&action, number, *mask_in(ucontext));
        KERNEL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, MASK_BYTES);
    }
    return action.handler;
}

void signal_return(struct thread *thread) {
    ucontext_t *ucontext = ucontext_at_sigreturn(thread);
    request_end_handler(thread, (uint64_t)ucontext);
    heap_end_handler(thread, (uint64_t)ucontext);
    if (is_readable((uint64_t)ucontext, offsetof(ucontext_t, uc_sigmask) + MASK_BYTES)) {
        if (follows_calls(thread))
            frames_end_handler(&thread->analysis->frames, ucontext);
        if (exact_of(thread))
            exact_end_handler(exact_of(thread), (uint64_t)ucontext,
                              ucontext_stack_pointer(ucontext));
        leave_by(thread, ucontext);
    }
    engine_unlock();
    runtime_sigreturn((uint64_t)ucontext);
}
