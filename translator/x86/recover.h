/* From where a signal found a thread, back to the program's own state. */
#pragma once

#include "core/thread.h"

#include <ucontext.h>

/* Rewrites the context as the program would have it natively, and makes the thread's counts exact
 * for that point. Call it under the lock. */
void recover(struct thread *thread, ucontext_t *ucontext);

greg_t *ucontext_register(ucontext_t *ucontext, enum reg reg);

/* Sets the thread's pc from a context that it returns to. If the signal interrupted uncounted code,
 * and the handler has not sent the thread elsewhere, it goes on uncounted. */
void recover_return(struct thread *thread, const ucontext_t *ucontext);
