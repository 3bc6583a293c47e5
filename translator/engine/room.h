/* Our memory counts against the program's `ulimit -v` and `-d`, and the program comes first. Call
 * these under the lock. */
#pragma once

#include "thread.h"

/* Whether the thread's call about memory, which gave this result, may have failed for the room that
 * we take. */
bool room_is_short(const struct thread *thread, long result);

/* Throws all translated code away, and waits a little for other threads to leave it. */
void room_make(struct thread *thread);

/* For the last thread that goes native. */
void room_unmap_ledger(void);
