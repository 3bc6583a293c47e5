/* The system calls that the engine must see, and those among them that start and end tasks. */
#pragma once

#include "core/thread.h"

/* --- Threads, processes and programs ---------------------------------------------------------- */

/* The system calls that start and end threads, processes and programs. Each is called with the lock
 * held. Those that return do so with it held, and give the call's result. */

/* Makes the system call that is in the thread's registers. */
long forward_syscall(const struct thread *thread);

/* --- Sorting the calls ------------------------------------------------------------------------ */

/* The system calls that the engine must see. */

void syscalls_set_up(void);

/* Makes the call at the thread's pc and goes on. Called with the lock held, which it releases. */
_Noreturn void syscall_handle(struct thread *thread);
