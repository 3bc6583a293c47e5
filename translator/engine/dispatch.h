/* The ways out of the engine. Each is called with the lock held, and releases it. */
#pragma once

#include "thread.h"

/* Runs the program from the thread's pc. */
_Noreturn void dispatch(struct thread *thread, bool is_indirect);

/* Goes to translated code or the runtime. */
_Noreturn void resume_at(struct thread *thread, const void *destination);

/* Leaves the thread to run natively from its pc. */
_Noreturn void go_native(struct thread *thread);

/* The same for the whole process, whose counts are then lost. */
_Noreturn void abandon(struct thread *thread, enum tr_loss loss);

/* Unlists a thread that is leaving. After the last one, the program has its handlers back. */
void dismiss(struct thread *thread);
