/* The instrumentation mode: what translated code must do for the models and samplers that are in
 * use. */
#pragma once

#include "thread.h"

/* Works out engine.mode from the control segment and the threads, and flushes code that was made
 * for another. Call it under the lock. */
void mode_update(void);

/* The same, after a change to the calling thread's analysis. A sampler stops and starts often, and
 * keeping its old mode then saves two flushes. */
void mode_update_own(struct thread *thread, bool keeps_old);
