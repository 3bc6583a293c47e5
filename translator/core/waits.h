/* Sleeps, time-outs and timers under the clocks of a repeatable run. Call these under the lock. */
#pragma once

#include "core/thread.h"

void waits_start(void);

/* In the child. */
void waits_note_fork(void);

/* As repeatable_serve(). */
bool waits_serve(struct thread *thread, long *result);

/* For a thread that comes back at `pc`, if its `wait` is open, perhaps without having made the
 * call. The caller puts the wait's argument back in its register. */
void waits_end(struct thread *thread, uint64_t pc, long result);

/* Brings the thread's time up to that of any timer which has fired. */
void waits_heed_timers(struct thread *thread);
