#include "syscalls.h"

#include "actions.h"
#include "dispatch.h"
#include "footprint.h"
#include "memory.h"
#include "overhead.h"
#include "room.h"
#include "runtime.h"
#include "sandbox.h"
#include "sigaction_patch.h"
#include "signals.h"
#include "tasks.h"
#include "writers.h"

#include <asm/prctl.h>
#include <linux/prctl.h>
#include <sys/ptrace.h>

enum { ARCH_SHADOW_STACK_ENABLE = 0x5001 };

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
    if (!is_in_library() && logs_all_blocks())
        memset(runtime_special_syscalls, SYSCALL_ONLY_REPLAYS, MOST_SYSCALLS);
    for (size_t i = 0; i < LENGTH(special); i++)
        runtime_special_syscalls[special[i]] = SYSCALL_NEEDS_HELP;
    if (!engine.threads->next)
        writers_note_inherited();
}

/* A tracer would see our code. */
static enum tr_loss obstacle_in(const uint64_t *r) {
    int request = (int)r[RDI];
    if (r[RAX] == SYS_arch_prctl && (request == ARCH_SET_GS || request == ARCH_GET_GS))
        return TR_USES_GS;
    return r[RAX] == SYS_ptrace && request == PTRACE_TRACEME ? TR_TRACED : TR_NOTHING_LOST;
}

static long call_for_memory(struct thread *thread) {
    footprint_note_call(thread->registers);
    long result = memory_call(thread);
    limits_check(thread, result);
    return result;
}

static long change_limit(struct thread *thread) {
    long result = forward_syscall(thread);
    limits_read();
    limits_check(thread, 0);
    return result;
}

static long make_call(struct thread *thread) {
    const uint64_t *r = thread->registers;
    switch (r[RAX]) {
    case SYS_rt_sigaction:
        sigaction_patch_note_call(thread->pc);
        return actions_change(thread->actions, (int)r[RDI], r[RSI], r[RDX], (long)r[R10]);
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
    case SYS_arch_prctl: /* nor would a shadow stack accept our returns */
        return -EOPNOTSUPP;
    default:
        return call_for_memory(thread);
    }
}

static bool needs_no_help(const struct thread *thread) {
    const uint64_t *r = thread->registers;
    switch (r[RAX]) {
    case SYS_prctl:
    case SYS_seccomp:
        return !sandbox_is_entered_by(thread);
    case SYS_prlimit64:
        return !r[RDX];
    case SYS_arch_prctl:
        return (int)r[RDI] != ARCH_SHADOW_STACK_ENABLE;
    case SYS_execve:
    case SYS_execveat:
    case SYS_rseq:
        return is_in_library();
    default:
        return r[RAX] == SYS_sigaltstack || r[RAX] > UINT16_MAX ||
               runtime_special_syscalls[r[RAX]] == SYSCALL_ONLY_REPLAYS;
    }
}

void syscall_handle(struct thread *thread) {
    uint64_t *r = thread->registers;
    r[RAX] = (uint32_t)r[RAX]; /* as the kernel reads it */
    thread->generation = 0;
    runtime_masks_on_entry |= r[RAX] == SYS_sigaltstack && r[RDI];
    if (!engine.is_abandoned && sandbox_forbids(thread))
        resume_at(thread, runtime_plain_syscall);
    if (engine.is_abandoned || obstacle_in(r))
        abandon(thread, obstacle_in(r));
    if (r[RAX] == SYS_arch_prctl && r[RDI] == ARCH_SET_FS)
        thread->fs_base = r[RSI];
    if (r[RAX] == SYS_prctl && (int)r[RDI] == PR_SET_TSC && (int)r[RSI] != PR_TSC_ENABLE)
        __atomic_store_n(&engine.control->is_untimed, true, __ATOMIC_RELAXED);
    if (needs_no_help(thread))
        resume_at(thread, runtime_plain_syscall);
    mask_signals();
    overhead_stop_clock(thread); /* the call is the program's */

    /* These never come back to be counted. */
    bool is_exit = r[RAX] == SYS_exit || r[RAX] == SYS_exit_group;
    bool is_final =
        is_exit || r[RAX] == SYS_rt_sigreturn || r[RAX] == SYS_execve || r[RAX] == SYS_execveat;
    bool is_counted = !is_uncounted(thread->pc);
    count_event(thread, TR_INSTRUCTIONS, is_counted && is_final);
    if (is_exit)
        task_exit(thread);
    if (r[RAX] == SYS_rt_sigreturn)
        signal_return(thread);
    long result = make_call(thread);
    count_event(thread, TR_INSTRUCTIONS, is_counted && !is_final);
    finish_syscall(thread, result);
    dispatch(thread, false);
}
