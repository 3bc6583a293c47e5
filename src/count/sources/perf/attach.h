/* Opens events on every thread of a process that is running, and of those below it. */
#pragma once

#include "count/sources/target.h"

/* Must first close whatever an earlier call opened. A thread may have ended by now. */
typedef int th_task_opener(void *context, const struct th_ids *tasks);

/* Calls `open` with the target's threads, where 0 is the calling one. Returns 1 if some may have
 * been missed, for which ATTACH_DOUBT has the words. */
int th_attach(const struct th_target *target, th_task_opener *open, void *context);

#define ATTACH_DOUBT "threads kept starting while tallyho attached, and it may miss some"
#define FAIL_ENDED() FAIL(ESRCH, "the process has ended; give the id of one that runs")
