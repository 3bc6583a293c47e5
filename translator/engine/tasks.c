#include "tasks.h"

#include "actions.h"
#include "cache.h"
#include "dispatch.h"
#include "exec_request.h"
#include "footprint.h"
#include "memory.h"
#include "privileges.h"
#include "runtime.h"
#include "siblings.h"
#include "sigaction_patch.h"
#include "trace/tracer.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/mman.h>

#define ACTIONS_BYTES (SIGNALS * sizeof(struct action))

void finish_syscall(struct thread *thread, long result) {
    thread->pc += SYSCALL_BYTES;
    thread->registers[RAX] = (uint64_t)result;
    thread->registers[RCX] = thread->pc;
    thread->registers[R11] = thread->flags;
}

long forward_syscall(const struct thread *thread) {
    const uint64_t *r = thread->registers;
    return tr_system_call((long)r[RAX], (long)r[RDI], (long)r[RSI], (long)r[RDX], (long)r[R10],
                          (long)r[R8], (long)r[R9]);
}

static uint64_t clone_flags(const struct thread *thread) {
    uint64_t argument = thread->registers[RDI];
    switch (thread->registers[RAX]) {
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
    child->flags = parent->flags;
    child->last_x87 = parent->last_x87;
    child->signal_mask = parent->signal_mask;
    child->holds = child->clone_flags & CLONE_VM ? 0 : parent->holds;
    if (!(child->clone_flags & CLONE_VM)) {
        child->mode = parent->mode;
        child->analysis = parent->analysis;
    }
    memcpy(child->registers, parent->registers, sizeof child->registers);
    memcpy(child->vectors, parent->vectors, sizeof child->vectors);
    finish_syscall(child, 0);
    return give_actions(parent, child) ? child : NULL;
}

/* The lock is held across a fork, so the child finds the cache whole, and holds the lock too. */
void engine_child(struct thread *child, uint64_t new_stack_pointer) {
    bool shares_memory = child->clone_flags & CLONE_VM;
    thread_set_self(child);
    if (new_stack_pointer) {
        child->registers[RSP] = new_stack_pointer;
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
        analysis_inherit(child);
    }
    siblings_join(child);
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

long task_clone(struct thread *thread) {
    /* A new process's context is never in our name, since we may exec or exit before it first
     * runs. */
    int32_t own = context_of(thread)->owner, unknown = -(int32_t)KERNEL(gettid, 0);
    struct thread *child =
        prepare_child(thread, clone_flags(thread) & CLONE_THREAD ? own : unknown);
    if (!child)
        abandon(thread, TR_NO_MEMORY);
    uint64_t flags = child->clone_flags;
    struct action *actions = child->actions;
    if (flags & CLONE_THREAD && is_in_library() && !engine.has_native_threads) {
        engine.has_native_threads = true;
        cache_flush();
        sigaction_patch_update();
    }
    bool is_sharer = flags & CLONE_VM && !(flags & CLONE_THREAD);
    lock_count_sharers(is_sharer);
    if (flags & CLONE_VM)
        engine_unlock();
    else
        thread_retire(child); /* it is not in this process */
    long result = runtime_clone(thread, child);
    /* In case it is killed before it can put its own id there. */
    if (result > 0 && !(flags & CLONE_VM) && tr_has_hosts_ids(engine.control))
        context_pass(context_of(child), unknown, (int32_t)result);
    if (flags & CLONE_VM)
        engine_lock();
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

void task_exit(struct thread *thread) {
    if (thread->registers[RAX] == SYS_exit_group)
        siblings_stop(thread);
    if (thread->registers[RAX] == SYS_exit_group || !engine.threads->next)
        footprint_settle();
    if (thread->registers[RAX] == SYS_exit && is_in_library())
        dismiss(thread);
    else
        thread_retire(thread);
    if (thread->registers[RAX] == SYS_exit)
        analysis_free(thread);
    engine_unlock();
    runtime_exit(thread, (long)thread->registers[RAX], (long)thread->registers[RDI]);
}

/* Signals stay blocked through the call, and the new program gets its mask from the injector. One
 * that must run natively needs it now, so its call is made by the runtime, like any other. */
long task_exec(struct thread *thread) {
    const uint64_t *r = thread->registers;
    bool is_at = r[RAX] == SYS_execveat;
    const char *path = (const char *)r[is_at ? RSI : RDI];
    int folder = is_at ? (int)r[RDI] : AT_FDCWD;
    struct stat file = {0};
    long status = KERNEL(newfstatat, folder, path, &file, is_at ? r[R8] & AT_EMPTY_PATH : 0);
    if (status == -ENOSYS) /* a filter forbids it, and the program may be privileged */
        abandon(thread, TR_SANDBOXED);
    if (status < 0)
        return status;
    if (!S_ISREG(file.st_mode) || !(file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return -EACCES;

    siblings_stop(thread);
    footprint_settle();
    /* Once the call has succeeded, the context is free for others while vfork's parent still
     * runs. */
    thread_retire(thread);
    engine_unlock();
    enum tr_loss loss =
        tr_is_privileged(file, folder, path)
            ? TR_PRIVILEGED
            : tr_call_injector(engine.control, context_of(thread), thread->signal_mask);
    if (!loss) {
        status = forward_syscall(thread);
        tr_dismiss_injector(engine.control, context_of(thread));
    }
    engine_lock();
    thread->next = engine.threads;
    engine.threads = thread;
    footprint_reopen();
    siblings_resume(thread);
    if (loss) {
        tr_note_loss(engine.control, loss, path);
        resume_at(thread, runtime_plain_syscall);
    }
    return status;
}
