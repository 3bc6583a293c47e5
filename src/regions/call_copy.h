/* Copying a thread's log of calls into a snapshot. */
#pragma once

#include "regions/snapshot.h"

/* Adds a lane to the snapshot, if the process keeps logs. */
void th_calls_copy(struct th_snapshot *snapshot, const struct th_view *view,
                   const struct th_thread_log *log, const struct th_thread_copy *thread);
