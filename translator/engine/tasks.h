/* The system calls that start and end threads, processes and programs. Each is called with the lock
 * held. Those that return do so with it held, and give the call's result. */
#pragma once

#include "thread.h"

/* clone, clone3, fork and vfork. */
long task_clone(struct thread *thread);

/* execve and execveat. */
long task_exec(struct thread *thread);

/* exit and exit_group. */
_Noreturn void task_exit(struct thread *thread);

/* Sets the registers as a system call leaves them, with the pc after it. */
void finish_syscall(struct thread *thread, long result);

/* Makes the system call that is in the thread's registers. */
long forward_syscall(const struct thread *thread);
