/* The system calls that the engine must see. */
#pragma once

#include "thread.h"

void syscalls_set_up(void);

/* Makes the call at the thread's pc and goes on. Called with the lock held, which it releases. */
_Noreturn void syscall_handle(struct thread *thread);
