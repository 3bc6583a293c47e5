/* The dispatcher: the ways into the engine, the choice of code, and the ways out. */
#pragma once

#include "core/thread.h"

/* Each of the ways out is called with the lock held, and releases it. */

/* Runs the program from the thread's pc. */
_Noreturn void dispatch(struct thread *thread, bool is_indirect);

/* Goes to translated code or the runtime. */
_Noreturn void resume_at(struct thread *thread, const void *destination);

/* Leaves the thread to run natively from its pc. */
_Noreturn void go_native(struct thread *thread);

/* The same for the whole process, whose counts are then lost. */
_Noreturn void abandon(struct thread *thread, enum tr_loss loss);

/* Returns, with the lock, once the other threads will make no more system calls of ours: a native
 * thread can put them under a seccomp filter unseen. Each has gone native, or will as it wakes. */
void release_others(struct thread *thread);

/* Unlists a thread that is leaving. After the last one, the program has its handlers back. */
void dismiss(struct thread *thread);
