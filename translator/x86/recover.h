/* Part of the seam: signal frames, and the way from where a signal found a thread back to the
 * program's own state. */
#pragma once

#include "core/thread.h"

#include <ucontext.h>

/* Rewrites the ucontext as the program would have it natively, and makes the thread's counts exact
 * for that point. Call it under the lock. */
void recover(struct thread *thread, ucontext_t *ucontext);

/* Sets the thread's pc from a ucontext that it returns to. If the signal interrupted uncounted
 * code, and the handler has not sent the thread elsewhere, it goes on uncounted. */
void recover_return(struct thread *thread, const ucontext_t *ucontext);

static inline uint64_t ucontext_pc(const ucontext_t *ucontext) {
    return (uint64_t)ucontext->uc_mcontext.gregs[REG_RIP];
}

static inline void ucontext_set_pc(ucontext_t *ucontext, const void *code) {
    ucontext->uc_mcontext.gregs[REG_RIP] = (greg_t)code;
}

static inline uint64_t ucontext_stack_pointer(const ucontext_t *ucontext) {
    return (uint64_t)ucontext->uc_mcontext.gregs[REG_RSP];
}

/* Of a system call that has just been made. */
static inline long ucontext_result(const ucontext_t *ucontext) {
    return ucontext->uc_mcontext.gregs[REG_RAX];
}

/* Sets the thread up as the kernel does for a handler, on the frame that the kernel has built. */
void ucontext_enter_handler(struct thread *thread, uint64_t handler, int number, void *info,
                            ucontext_t *ucontext);

/* Then sets it up as that handler's return would. */
static inline void ucontext_pop_restorer(struct thread *thread, const ucontext_t *ucontext) {
    set_stack_pointer(&thread->cpu, (uint64_t)ucontext);
}

/* The one that a thread at rt_sigreturn() is about to restore. */
static inline ucontext_t *ucontext_at_sigreturn(const struct thread *thread) {
    return (ucontext_t *)stack_pointer_in(&thread->cpu);
}

/* Whether it was the kernel that called runtime_signal, given the frame of engine_signal(). The
 * kernel puts the ucontext just above the return address. */
static inline bool ucontext_is_from_kernel(const void *ucontext, const void *frame) {
    return (uint64_t)ucontext - (uint64_t)frame < 80;
}

/* A call such as sigsuspend() waits under a mask of its own. A handler that interrupts it starts
 * from that mask, but its ucontext has the one to go back to. NULL if there is no such call. */
const uint64_t *ucontext_waiting_mask(const struct thread *thread, const ucontext_t *ucontext);

/* If the signal has interrupted a system call, has it made again. Call it before recover(). */
void ucontext_restart_call(const struct thread *thread, ucontext_t *ucontext);
