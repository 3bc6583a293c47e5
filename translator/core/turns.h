/* Has the threads of Go's and Node.js's runtimes take turns in a repeatable run. Call these under
 * the lock. */
#pragma once

#include "core/thread.h"

/* Decides whether this program's threads take turns. */
void turns_start(void);

/* For a thread that is about to start another. */
void turns_note_clone(struct thread *parent, struct thread *child);

/* Before a call that may wait, or wake another thread. The thread must come back with the result.
 */
void turns_note_wait(struct thread *thread, bool may_sleep, uint64_t futex);

/* After a thread has read a clock. */
void turns_note_read(struct thread *thread);

/* Before it ends. */
void turns_note_exit(struct thread *thread);

/* Returns when it is the turn of a thread whose `turn` is pending. It may release the lock. */
void turns_take(struct thread *thread);
