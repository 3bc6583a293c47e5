/* What the library asks of the engine, through markers. Call these under the lock. */
#pragma once

#include "thread.h"

enum outcome { GOES_ON, GOES_NATIVE, HAS_NO_MEMORY, HAS_UNSEEN_HANDLER };

/* Serves the marker at the thread's pc, and moves past it. */
enum outcome request_serve(struct thread *thread);

/* The same without the lock, if it is a snapshot at a marker that the thread knows. */
bool request_serve_read(struct thread *thread);

/* Counts these events too, from now on, and only on plain counters. */
void hold(struct thread *thread, uint64_t wanted);

/* Nothing is counted from the arrival of a signal that announces samples until its handler, with
 * this context, returns. Otherwise each sample would cause more. */
void request_begin_handler(struct thread *thread, int signal_number, uint64_t ucontext);
void request_end_handler(struct thread *thread, uint64_t ucontext);
