/* What the library asks of the engine, through markers. */
#pragma once

#include "core/thread.h"

/* --- Uncounted code --------------------------------------------------------------------------- */

/* The ranges of uncounted code (core/thread.h). Call these under the lock. */

/* For memory that is being unmapped. */
void uncounted_forget(struct tr_range range);

/* Whether a thread that comes to `pc` stops counting there. */
bool uncounted_starts_at(uint64_t pc);

bool uncounted_overlaps(struct tr_range range);
bool uncounted_exists(void);

/* --- The other threads of a process ----------------------------------------------------------- */

/* What a thread of a command can ask about the others of its process. Call these under the lock. */

/* Each thread calls it for itself, before it runs any of the program. */
void siblings_join(struct thread *thread);

/* Does that to the caches of every thread. */
void siblings_sweep(const struct tr_sweep *sweep);

/* Before exit_group or exec kills the others, has those that log events replay them and stop.
 * It lets go of the lock meanwhile. */
void siblings_stop(struct thread *thread);
void siblings_resume(struct thread *thread);

/* Each thread calls it before it is given code. It lets go of the lock while it is stopped. */
void siblings_wait_if_stopped(struct thread *thread);

/* --- Serving requests ------------------------------------------------------------------------- */

/* Call these under the lock. */

enum outcome { GOES_ON, GOES_NATIVE, HAS_NO_MEMORY, HAS_UNSEEN_HANDLER };

/* Serves the marker at the thread's pc, and moves past it. */
enum outcome request_serve(struct thread *thread);

/* The same without the lock, if it is a snapshot at a marker that the thread knows. */
bool request_serve_read(struct thread *thread);

/* Counts these events too, from now on, and only on plain counters. */
void hold(struct thread *thread, tr_event_set wanted);

/* A thread's models run while anything holds them. The first is false without memory, and the
 * second takes the events that the hold was for. */
bool hold_model(struct analysis *analysis, struct tr_model *model);
void release_model(struct analysis *analysis, tr_event_set held);

/* Nothing is counted from the arrival of a signal that announces samples until its handler, with
 * this ucontext, returns. Otherwise each sample would cause more. */
void request_begin_handler(struct thread *thread, int signal_number, uint64_t ucontext);
void request_end_handler(struct thread *thread, uint64_t ucontext);
