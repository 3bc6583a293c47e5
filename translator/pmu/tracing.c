/* Children that ask to be traced.
 *
 * A program that counts its child has it traced only to stop it, often at its exec. But a task has
 * one tracer, and at exec that must be the injector. So the request of such a program is put off
 * until its next call, or until the injector has let go. A debugger's is granted at once, so its
 * child goes native at exec and it sees the program's own code. */
#include "pmu/tables.h"

#include "core/requests.h"
#include "core/signals.h"
#include "x86/runtime.h"

#include <signal.h>
#include <sys/ptrace.h>

/* It has opened a hardware event, or it has our library. */
static bool counts_for_itself(void) {
    return pmu_private->has_opened || uncounted_exists();
}

bool tracing_put_off(struct thread *self) {
    struct tr_pmu_task *task = task_of(self->pmu.ticket);
    if (!task || !counts_for_itself())
        return false;
    syscalls_watch_all();
    task->owes_trace = true;
    return true;
}

/* As the kernel does after exec. A thread that stopped in translated code would be sent a signal to
 * heed its new counters, and the tracer would see that. */
static void stop_for_tracer(struct thread *self) {
    uint64_t trap = signal_bit(SIGTRAP) & ~self->signal_mask, before = 0;
    KERNEL(rt_sigprocmask, SIG_UNBLOCK, &trap, &before, MASK_BYTES);
    KERNEL(tgkill, KERNEL(getpid, 0), KERNEL(gettid, 0), SIGTRAP);
    KERNEL(rt_sigprocmask, SIG_SETMASK, &before, NULL, MASK_BYTES);
}

void tracing_settle(struct thread *self, bool is_after_exec) {
    struct tr_pmu_task *task = task_of(self->pmu.ticket);
    if (!task || !task->owes_trace)
        return;
    task->owes_trace = false;
    if (KERNEL(ptrace, PTRACE_TRACEME, 0, 0, 0) == 0 && is_after_exec)
        stop_for_tracer(self);
}
