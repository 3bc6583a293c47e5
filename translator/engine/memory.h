/* The system calls that can change the program's code. */
#pragma once

#include "thread.h"

/* Called with the lock held. Returns the call's result with it held, or else releases it and leaves
 * a harmless call to the runtime. */
long memory_call(struct thread *thread);

/* In the child, with the lock held. */
void memory_note_fork(void);
