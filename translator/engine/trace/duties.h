/* What translated code must do for the models and samplers that are in use. */
#pragma once

#include "thread.h"

/* Works out engine.duties from the board and the threads, and flushes code that has other ones.
 * Call it under the lock. */
void duties_update(void);

/* The same, after a change to the calling thread's tracer. A sampler stops and starts often, and
 * keeping its old duties then saves two flushes. */
void duties_update_own(struct thread *thread, bool keeps_old);
