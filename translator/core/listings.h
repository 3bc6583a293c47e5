/* Lists folders in a fixed order in a repeatable run. Call these under the lock. */
#pragma once

#include "core/thread.h"

void listings_start(void);

/* As repeatable_serve(). */
bool listings_serve(struct thread *thread, long *result);
