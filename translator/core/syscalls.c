/* The system calls that the engine must see, and those among them that start and end tasks.
 *
 * runtime.S makes most calls itself, and looks in a table for those that must come here. A call
 * that may block goes back to the runtime, where signals can reach it. The rest are made here with
 * signals blocked. A new thread gets its context before it exists, and a new program gets its
 * engine from the exec injector. */
#include "core/syscalls.h"

#include "core/cache.h"
#include "core/dispatch.h"
#include "core/kept.h"
#include "core/layout.h"
#include "core/mappings.h"
#include "core/overhead.h"
#include "core/randomness.h"
#include "core/repeatable.h"
#include "core/requests.h"
#include "core/sandbox.h"
#include "core/signals.h"
#include "core/substitutes.h"
#include "core/valgrind.h"
#include "core/writers.h"
#include "exec.h"
#include "models/analysis.h"
#include "models/heap.h"
#include "pmu/pmu.h"
#include "x86/native.h"
#include "x86/runtime.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

/* --- Threads, processes and programs ---------------------------------------------------------- */

#define ACTIONS_BYTES (SIGNALS * sizeof(struct action))

long forward_syscall(const struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    return syscall_make(&call);
}

static uint64_t clone_flags(const struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    uint64_t argument = call.args[0];
    switch (call.number) {
    case SYS_vfork:
        return CLONE_VM | CLONE_VFORK;
    case SYS_clone:
        return (uint32_t)argument;
    case SYS_clone3:
        return is_readable(argument, sizeof argument) ? *(const uint64_t *)argument : 0;
    default:
        return 0;
    }
}

/* A child that shares our memory but not our handlers, as after vfork, needs its own table. */
static bool give_actions(const struct thread *parent, struct thread *child) {
    child->actions = parent->actions;
    if (!(child->clone_flags & CLONE_VM) || child->clone_flags & CLONE_SIGHAND)
        return true;
    struct action *copy = map_pages(0, ACTIONS_BYTES, PROT_READ | PROT_WRITE);
    if (copy)
        child->actions = memcpy(copy, parent->actions, ACTIONS_BYTES);
    return copy;
}

static struct thread *prepare_child(const struct thread *parent, int32_t owner) {
    struct thread *child = thread_new(owner);
    if (!child)
        return NULL;
    child->clone_flags = clone_flags(parent);
    context_of(child)->filters = ((const struct tr_context *)parent)->filters;
    child->pc = parent->pc;
    child->uncounted_frame = parent->uncounted_frame;
    child->signal_mask = parent->signal_mask;
    child->holds = child->clone_flags & CLONE_VM ? 0 : parent->holds;
    if (!(child->clone_flags & CLONE_VM)) {
        child->mode = parent->mode;
        child->analysis = parent->analysis;
    }
    machine_inherit(child, parent);
    syscall_finish(child, 0);
    return give_actions(parent, child) ? child : NULL;
}

/* The lock is held across a fork, so the child finds the cache whole, and holds the lock too. */
void engine_child(struct thread *child, uint64_t new_stack_pointer) {
    bool shares_memory = child->clone_flags & CLONE_VM;
    thread_set_self(child);
    ASSERT(is_running_as(child));
    if (new_stack_pointer) {
        set_stack_pointer(&child->cpu, new_stack_pointer);
        child->pc = real_address(child->pc); /* it will never return from an uncounted call */
    }
    if (!(child->clone_flags & CLONE_THREAD) && tr_has_hosts_ids(engine.control))
        context_of(child)->owner = (int32_t)KERNEL(getpid, 0);
    if (shares_memory) {
        engine_lock();
    } else {
        engine.process = (int32_t)KERNEL(getpid, 0);
        context_of(child)->processes++;
        footprint_note_fork();
        threads_forget_others(child);
        memory_note_fork();
        kept_note_fork();
        repeatable_note_fork();
        analysis_inherit(child);
    }
    siblings_join(child);
    if (engine.pmu)
        pmu_child_start(child);
    if (child->clone_flags & CLONE_CLEAR_SIGHAND)
        actions_take_over(child->actions);
    /* The library counts only the thread that asked. */
    if (shares_memory && is_in_library())
        go_native(child);
    dispatch(child, false);
}

static bool is_listed(const struct thread *thread, const struct action *actions) {
    for (const struct thread *at = engine.threads; at; at = at->next)
        if (at == thread)
            return at->actions == actions;
    return false;
}

/* A child that was killed, or called exec natively, has not unlisted itself. */
static void unlist_departed(struct thread *child, struct action *actions) {
    if (is_listed(child, actions))
        thread_retire(child);
    if (child->actions == actions) /* or else another thread has the context by now */
        context_of(child)->is_in_use = false;
}

/* clone, clone3, fork and vfork. */
static long task_clone(struct thread *thread) {
    /* A new process's context is never in our name, since we may exec or exit before it first
     * runs. */
    int32_t own = context_of(thread)->owner, unknown = -(int32_t)KERNEL(gettid, 0);
    struct thread *child =
        prepare_child(thread, clone_flags(thread) & CLONE_THREAD ? own : unknown);
    if (!child)
        abandon(thread, TR_NO_MEMORY);
    if (is_repeatable())
        repeatable_inherit(child, thread);
    heap_prepare_child(thread, child);
    uint64_t flags = child->clone_flags;
    struct action *actions = child->actions;
    if (flags & CLONE_THREAD && is_in_library() && !engine.has_native_threads) {
        engine.has_native_threads = true;
        cache_flush();
        sigaction_patch_update();
    }
    bool is_sharer = flags & CLONE_VM && !(flags & CLONE_THREAD);
    struct pmu_ticket ticket = engine.pmu ? pmu_clone_begin(thread, child) : (struct pmu_ticket){0};
    lock_count_sharers(is_sharer);
    if (flags & CLONE_VM) {
        engine_unlock();
    } else {
        thread_retire(child); /* it is not in this process */
        footprint_prepare_fork();
    }
    long result = runtime_clone(thread, child);
    /* In case it is killed before it can put its own id there. */
    if (result > 0 && !(flags & CLONE_VM) && tr_has_hosts_ids(engine.control))
        context_pass(context_of(child), unknown, (int32_t)result);
    if (flags & CLONE_VM)
        engine_lock();
    if (engine.pmu)
        pmu_clone_end(thread, ticket, result);
    if (result < 0 || flags & CLONE_VFORK) {
        lock_count_sharers(-is_sharer);
        unlist_departed(child, actions);
    }
    if ((result < 0 || flags & CLONE_VFORK) && actions != thread->actions)
        unmap_pages(actions, ACTIONS_BYTES);
    if (!(flags & CLONE_VM))
        context_of(child)->is_in_use = false;
    if (result < 0 || (!(flags & CLONE_VM) && is_in_library()))
        __atomic_store_n(&context_of(child)->owner, 0, __ATOMIC_RELEASE);
    return result;
}

static void end_program(void) {
    long faults = footprint_watch();
    kept_save();
    footprint_unwatch(faults);
    footprint_settle();
}

/* exit and exit_group. */
static void task_exit(struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    heap_note_ending();
    if (call.number == SYS_exit_group)
        siblings_stop(thread);
    if (engine.pmu)
        pmu_exit(thread, call.number == SYS_exit_group);
    if (call.number == SYS_exit_group || !engine.threads->next)
        end_program();
    if (call.number == SYS_exit && is_in_library())
        dismiss(thread);
    else
        thread_retire(thread);
    if (call.number == SYS_exit)
        analysis_free(thread);
    engine_unlock();
    runtime_exit(thread, (long)call.number, (long)call.args[0]);
}

/* execve and execveat.
 *
 * Signals stay blocked through the call, and the new program gets its mask from the injector. One
 * that must run natively needs it now, so its call is made by the runtime, like any other. */
static long task_exec(struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    bool is_at = call.number == SYS_execveat;
    const char *path = (const char *)call.args[is_at ? 1 : 0];
    int folder = is_at ? (int)call.args[0] : AT_FDCWD;
    struct stat file = {0};
    long status = KERNEL(newfstatat, folder, path, &file, is_at ? call.args[4] & AT_EMPTY_PATH : 0);
    if (status == -ENOSYS) /* a filter forbids it, and the program may be privileged */
        abandon(thread, TR_SANDBOXED);
    if (status < 0)
        return status;
    if (!S_ISREG(file.st_mode) || !(file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return -EACCES;

    heap_note_ending();
    siblings_stop(thread);
    if (engine.pmu)
        pmu_exec_begin(thread);
    end_program();
    /* Once the call has succeeded, the context is free for others while vfork's parent still
     * runs. */
    thread_retire(thread);
    engine_unlock();
    bool is_skipped = exec_is_skipped(path, (const char *const *)call.args[is_at ? 2 : 1]);
    enum tr_loss loss = is_skipped ? TR_NOTHING_LOST
                        : tr_is_privileged(file, folder, path)
                            ? TR_PRIVILEGED
                            : tr_call_injector(engine.control, context_of(thread),
                                               thread->signal_mask, randomness_branch(thread));
    if (!loss && !is_skipped) {
        status = forward_syscall(thread);
        tr_dismiss_injector(engine.control, context_of(thread));
    }
    engine_lock();
    thread->next = engine.threads;
    engine.threads = thread;
    footprint_reopen();
    siblings_resume(thread);
    if (engine.pmu)
        pmu_exec_failed(thread, loss);
    if (loss)
        tr_note_loss(engine.control, loss, path);
    if (loss || is_skipped)
        resume_at(thread, runtime_plain_syscall);
    return status;
}

/* --- Sorting the calls ------------------------------------------------------------------------ */

uint8_t runtime_special_syscalls[1 << 16];
uint32_t runtime_masks_on_entry;

void syscalls_set_up(void) {
    static const uint16_t special[] = {
        SYS_mmap,         SYS_mprotect,   SYS_pkey_mprotect,   SYS_munmap,
        SYS_mremap,       SYS_shmat,      SYS_shmdt,           SYS_rt_sigaction,
        SYS_rt_sigreturn, SYS_clone,      SYS_clone3,          SYS_fork,
        SYS_vfork,        SYS_execve,     SYS_execveat,        SYS_exit,
        SYS_exit_group,   SYS_arch_prctl, SYS_prctl,           SYS_seccomp,
        SYS_ptrace,       SYS_rseq,       SYS_madvise,         SYS_open,
        SYS_openat,       SYS_openat2,    SYS_creat,           SYS_open_by_handle_at,
        SYS_memfd_create, SYS_truncate,   SYS_process_madvise, SYS_brk,
        SYS_sigaltstack,  SYS_mlockall,   SYS_setrlimit,       SYS_prlimit64};
    /* A command's threads replay their event buffers first, as they may sleep until they are
     * killed. */
    if (must_catch_up_to_end() || is_exact_profile())
        memset(runtime_special_syscalls, SYSCALL_ONLY_REPLAYS, MOST_SYSCALLS);
    for (size_t i = 0; i < LENGTH(special); i++)
        runtime_special_syscalls[special[i]] = SYSCALL_NEEDS_HELP;
    substitutes_set_up();
    if (!engine.threads->next)
        writers_note_inherited();
}

/* A tracer would see our code. For the exception, see pmu/tracing.c. */
static enum tr_loss obstacle_in(const struct syscall *call) {
    if (call->number == SYS_arch_prctl)
        return machine_obstacle_in(call);
    bool is_traced = call->number == SYS_ptrace && (int)call->args[0] == PTRACE_TRACEME;
    return is_traced && !engine.pmu ? TR_TRACED : TR_NOTHING_LOST;
}

static long call_for_memory(struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    footprint_note_call(&call);
    long result = is_repeatable() ? layout_memory_call(thread) : memory_call(thread);
    limits_check(thread, result);
    if (engine.pmu)
        pmu_note_memory(thread, result);
    return result;
}

static long change_limit(struct thread *thread) {
    long result = forward_syscall(thread);
    limits_read();
    limits_check(thread, 0);
    return result;
}

static long make_call(struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    switch (call.number) {
    case SYS_rt_sigaction:
        sigaction_patch_note_call(thread->pc);
        return actions_change(thread->actions, (int)call.args[0], call.args[1], call.args[2],
                              (long)call.args[3]);
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
        return task_clone(thread);
    case SYS_execve:
    case SYS_execveat:
        return task_exec(thread);
    case SYS_prctl:
    case SYS_seccomp:
        return sandbox_enter(thread);
    case SYS_mlockall:
        return lock_programs_memory(thread);
    case SYS_setrlimit:
    case SYS_prlimit64:
        return change_limit(thread);
    case SYS_open:
    case SYS_openat:
    case SYS_openat2:
    case SYS_creat:
    case SYS_open_by_handle_at:
    case SYS_memfd_create:
    case SYS_truncate:
    case SYS_ptrace:
        writers_call(thread);
    case SYS_rseq: /* the kernel would not know our copy of a restartable sequence */
        return -ENOSYS;
    case SYS_arch_prctl:
        return -EOPNOTSUPP;
    default:
        return call_for_memory(thread);
    }
}

static bool needs_no_help(const struct thread *thread) {
    const struct syscall call = syscall_in(&thread->cpu);
    switch (call.number) {
    case SYS_prctl:
    case SYS_seccomp:
        return !sandbox_is_entered_by(thread);
    case SYS_prlimit64:
        return !call.args[2];
    case SYS_open:
    case SYS_openat:
        return !opens_for_writing(&call);
    case SYS_arch_prctl:
        return !machine_refuses(&call);
    case SYS_execve:
    case SYS_execveat:
    case SYS_rseq:
        return is_in_library();
    default:
        return call.number == SYS_sigaltstack || call.number > UINT16_MAX ||
               runtime_special_syscalls[call.number] == SYSCALL_ONLY_REPLAYS;
    }
}

static void count_call(struct thread *thread, bool is_due) {
    count_event(thread, TR_INSTRUCTIONS, is_due);
    count_event(thread, TR_SYSCALLS, is_due);
}

static _Noreturn void answer(struct thread *thread, long result) {
    count_call(thread, !is_uncounted(thread->pc));
    syscall_finish(thread, result);
    dispatch(thread, false);
}

/* tallyho's own code in the program sees the real machine. */
static void answer_for_machine(struct thread *thread, const struct syscall *call) {
    struct lookup lookup;
    long result = 0;
    if (!engine.control->substitutes.folder[0] || is_uncounted(thread->pc))
        return;
    bool is_lookup = lookup_read(&lookup, call);
    if ((is_lookup && substitutes_serve(&lookup, &result)) ||
        (is_repeatable() && repeatable_serve(thread, is_lookup ? &lookup : NULL, &result)))
        answer(thread, result);
}

static void answer_for_pmu(struct thread *thread) {
    long result = 0;
    if (pmu_serve(thread, &result))
        answer(thread, result);
}

void syscall_handle(struct thread *thread) {
    ASSERT(engine_is_locked());
    ASSERT(is_running_as(thread));
    const struct syscall call = syscall_begin(&thread->cpu);
    thread->generation = 0;
    runtime_masks_on_entry |= call.number == SYS_sigaltstack && call.args[0];
    if (!engine.is_abandoned && !repeatable_replaces_vdso(&call) && sandbox_forbids(thread))
        resume_at(thread, runtime_plain_syscall);
    if (engine.is_abandoned || obstacle_in(&call))
        abandon(thread, obstacle_in(&call));
    machine_note_syscall(thread, &call);
    if (engine.pmu)
        answer_for_pmu(thread);
    answer_for_machine(thread, &call);
    if (needs_no_help(thread))
        resume_at(thread, runtime_plain_syscall);
    mask_signals();
    overhead_stop_clock(thread); /* the call is the program's */

    /* These never come back to be counted. */
    bool is_exit = call.number == SYS_exit || call.number == SYS_exit_group;
    bool is_final = is_exit || call.number == SYS_rt_sigreturn || call.number == SYS_execve ||
                    call.number == SYS_execveat;
    bool is_counted = !is_uncounted(thread->pc);
    count_call(thread, is_counted && is_final);
    if (is_exit)
        task_exit(thread);
    if (call.number == SYS_rt_sigreturn)
        signal_return(thread);
    long result = make_call(thread);
    count_call(thread, is_counted && !is_final);
    syscall_finish(thread, result);
    dispatch(thread, false);
}
