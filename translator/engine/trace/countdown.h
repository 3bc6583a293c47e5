/* Sampling every Nth instruction without an event buffer. One counter would make each block wait
 * for the last, so the instructions until the next sample are shared out among several budgets. A
 * block that finds its own spent comes here, where what is left is shared out again. */
#pragma once

#include "trace/tracer.h"

/* Counts what has been spent, and takes the samples that are due in the block whose budget has
 * expired. Call it without the lock. */
void countdown_settle(struct thread *thread);

/* Whether a trace could hold the next sample, so that the thread must not be sent to one. */
bool countdown_is_near(const struct thread *thread);

/* Call it after a change to the samplers, or to whether the thread is paused. */
void countdown_share(struct thread *thread);
