#include "syscalls.h"

#include "actions.h"
#include "cache.h"
#include "dispatch.h"
#include "mappings.h"
#include "runtime.h"
#include "signals.h"
#include "tasks.h"

#include <asm/prctl.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/shm.h>

enum { ARCH_SHADOW_STACK_ENABLE = 0x5001 };

uint8_t runtime_special_syscalls[1 << 16];

void syscalls_set_up(void) {
    static const uint16_t special[] = {
        SYS_mmap,  SYS_mprotect,     SYS_pkey_mprotect, SYS_munmap, SYS_mremap,     SYS_shmat,
        SYS_shmdt, SYS_rt_sigaction, SYS_rt_sigreturn,  SYS_clone,  SYS_clone3,     SYS_fork,
        SYS_vfork, SYS_execve,       SYS_execveat,      SYS_exit,   SYS_exit_group, SYS_arch_prctl,
        SYS_prctl, SYS_seccomp,      SYS_ptrace,        SYS_rseq};
    for (size_t i = 0; i < LENGTH(special); i++)
        runtime_special_syscalls[special[i]] = 1;
}

static struct tr_range pages_at(uint64_t start, uint64_t bytes) {
    return (struct tr_range){start, start + roundup(bytes, PAGE_BYTES)};
}

static void invalidate(struct tr_range range) {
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

static long map_memory(struct thread *thread) {
    const uint64_t *r = thread->registers;
    if (!(r[R10] & MAP_FIXED) && !(r[RDX] & PROT_EXEC))
        resume_at(thread, runtime_plain_syscall);
    long start = change_memory(thread, pages_at(r[RDI], r[R10] & MAP_FIXED ? r[RSI] : 0));
    if (!tr_is_error(start) && r[RDX] & PROT_EXEC && r[RDX] & PROT_READ) {
        invalidate(pages_at((uint64_t)start, r[RSI]));
        mappings_add(pages_at((uint64_t)start, r[RSI]), r[RDX] & PROT_WRITE || r[R10] & MAP_SHARED);
    }
    return start;
}

static long remap_memory(struct thread *thread) {
    const uint64_t *r = thread->registers;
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

/* A filter could forbid the engine's own calls, and a tracer would see our code. */
static enum tr_loss obstacle_in(const uint64_t *r) {
    int request = (int)r[RDI];
    if (r[RAX] == SYS_arch_prctl && (request == ARCH_SET_GS || request == ARCH_GET_GS))
        return TR_USES_GS;
    if (r[RAX] == SYS_prctl &&
        (request == PR_SET_SECCOMP || request == PR_SET_SYSCALL_USER_DISPATCH))
        return TR_SANDBOXED;
    if (r[RAX] == SYS_seccomp &&
        (request == SECCOMP_SET_MODE_STRICT || request == SECCOMP_SET_MODE_FILTER))
        return TR_SANDBOXED;
    return r[RAX] == SYS_ptrace && request == PTRACE_TRACEME ? TR_TRACED : TR_NOTHING_LOST;
}

static long make_call(struct thread *thread) {
    const uint64_t *r = thread->registers;
    switch (r[RAX]) {
    case SYS_mmap:
        return map_memory(thread);
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_munmap:
        return change_memory(thread, pages_at(r[RDI], r[RSI]));
    case SYS_mremap:
        return remap_memory(thread);
    case SYS_shmat:
    case SYS_shmdt:
        return change_segment(thread);
    case SYS_rt_sigaction:
        return actions_change(thread->actions, (int)r[RDI], r[RSI], r[RDX], (long)r[R10]);
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
        return task_clone(thread);
    case SYS_execve:
    case SYS_execveat:
        return task_exec(thread);
    case SYS_rseq: /* the kernel would not know our copy of a restartable sequence */
        return -ENOSYS;
    default: /* nor would a shadow stack accept our returns */
        return -EOPNOTSUPP;
    }
}

static bool needs_no_help(const uint64_t *r) {
    switch (r[RAX]) {
    case SYS_arch_prctl:
        return (int)r[RDI] != ARCH_SHADOW_STACK_ENABLE;
    case SYS_execve:
    case SYS_execveat:
    case SYS_rseq:
        return is_in_library();
    default:
        return r[RAX] == SYS_prctl || r[RAX] == SYS_seccomp || r[RAX] == SYS_ptrace ||
               r[RAX] > UINT16_MAX;
    }
}

void syscall_handle(struct thread *thread) {
    uint64_t *r = thread->registers;
    r[RAX] = (uint32_t)r[RAX]; /* as the kernel reads it */
    thread->generation = 0;
    if (engine.is_abandoned || obstacle_in(r))
        abandon(thread, obstacle_in(r));
    if (needs_no_help(r))
        resume_at(thread, runtime_plain_syscall);

    /* These never come back to be counted. */
    bool is_exit = r[RAX] == SYS_exit || r[RAX] == SYS_exit_group;
    bool is_final =
        is_exit || r[RAX] == SYS_rt_sigreturn || r[RAX] == SYS_execve || r[RAX] == SYS_execveat;
    count_event(thread, TR_INSTRUCTIONS, is_final);
    if (is_exit)
        task_exit(thread);
    if (r[RAX] == SYS_rt_sigreturn)
        signal_return(thread);
    long result = make_call(thread);
    count_event(thread, TR_INSTRUCTIONS, !is_final);
    finish_syscall(thread, result);
    dispatch(thread, false);
}
