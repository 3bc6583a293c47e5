/* Checks cost several times what the code that they check does. So under `tallyho stat`, a page of
 * writable code that turns out hot is made read-only, and is then translated like any other. Its
 * guard is lifted before anything writes there.
 *
 * A write must be able to fault, so from the first guard on, no thread really blocks SIGSEGV: where
 * the program does, the bit is held in the thread. Unless they say otherwise, call these under the
 * lock. */
#pragma once

#include "thread.h"

#include <signal.h>

/* Whether pages can still get guards. */
bool guards_are_possible(void);

/* The thread's heat has brought it to the engine. */
void guards_consider(struct thread *thread);

/* Lifts the guards in a range. */
void guards_lift(struct tr_range range);

/* Lifts them all, for good. */
void guards_give_up(void);

/* The same, and waits until no fault of our making is to come. It may let go of the lock meanwhile.
 */
void guards_end_faults(void);

/* Lifts those that the thread's system call may run into. */
void guards_make_way(struct thread *thread);

/* A range is about to become writable and executable, and so a mapping of its own. */
void guards_watch_for_stack(struct tr_range range);

/* Whether a SIGSEGV may be of our making, so that its instruction is to be tried again. */
bool guards_take_fault(struct thread *thread, const siginfo_t *info);

/* Turns the program's signal mask into the one for the kernel. It needs no lock. */
void guards_hold_back(struct thread *thread, uint64_t *mask);

/* The same for the thread's own, as it leaves the engine. */
void guards_prepare(struct thread *thread);
