/* Part of the seam: the fixed code in runtime.S, between translated code and the engine. */
#pragma once

#include "core/thread.h"

/* Places, in the order of their addresses. recover.c says what holds between each and the next. */
extern const char runtime_syscall[], runtime_plain_syscall[], runtime_syscall_made[],
    runtime_syscall_half_counted[], runtime_syscall_counted[], runtime_lookup[],
    runtime_lookup_spilled[], runtime_probe[], runtime_leave[], runtime_hop[], runtime_miss[],
    runtime_fall_back[], runtime_dispatch[], runtime_registers_saved[], runtime_end[];

/* The handler of every signal that the program handles. */
extern const char runtime_signal[];

enum { MOST_SYSCALLS = 1024 };
enum { SYSCALL_NEEDS_HELP = 1, SYSCALL_ONLY_REPLAYS };

/* Nonzero for the system calls that go to the engine, by the low 16 bits of their number. */
extern uint8_t runtime_special_syscalls[1 << 16];

/* Has the engine see a call, which it may still leave to the runtime. */
static inline void syscalls_watch(uint16_t number) {
    runtime_special_syscalls[number] = runtime_special_syscalls[number] ?: SYSCALL_ONLY_REPLAYS;
}

static inline void syscalls_watch_all(void) {
    for (unsigned number = 0; number < MOST_SYSCALLS; number++)
        syscalls_watch((uint16_t)number);
}

/* Blocking signals while in the engine takes two system calls, a tenth of a short program's time.
 * So while this is 0 they are left open, and one that arrives there is sent again, for later. That
 * will not do once the program has an alternate stack, whose live frames the kernel would write
 * over, or a handler that is for one use or for signals that queue in order. */
extern uint32_t runtime_masks_on_entry;

/* Leaves the engine for thread->destination, with the thread's registers and signal mask. */
_Noreturn void runtime_resume(void);

/* The same, for the thread's own pc and for good. */
struct native_frame;
_Noreturn void runtime_go_native(struct thread *thread, struct native_frame *frame,
                                 bool unmaps_engine);

/* Calls `function` on the thread's own stack. */
_Noreturn void runtime_call_on_stack(struct thread *thread, void *argument,
                                     void (*function)(struct thread *, void *));

/* Makes the system call in the thread's registers, which may start a new task. That one calls
 * engine_child() on the stack of `child`. */
long runtime_clone(struct thread *thread, struct thread *child);

/* Frees the thread's context, and then makes a system call that ends it. */
_Noreturn void runtime_exit(struct thread *thread, long number, long status);

_Noreturn void runtime_sigreturn(uint64_t stack_pointer);

/* What runtime.S calls. */
_Noreturn void engine_run(struct thread *thread);
_Noreturn void engine_child(struct thread *child, uint64_t new_stack_pointer);
void engine_start(uint64_t entry, uint64_t signal_mask, uint64_t *stack);
enum tr_loss engine_enter(const struct tr_entry *entry, const uint64_t *callee_saved);

/* Returns, with the program's handler, only on a thread that runs natively. */
uint64_t engine_signal(int number, void *info, void *ucontext);
