/* Recording where a thread's branches go, so that hot code can be translated again as traces.
 *
 * Returns and indirect jumps of the first tier have a probe, which now and then brings their thread
 * to the engine. So has the way back from an inlined call that has left its traces. The thread then
 * runs some thousands of blocks one at a time, each of which comes back to the engine and so tells
 * where it went. Call these under the lock. */
#pragma once

#include "core/thread.h"

void recording_note_probe(struct thread *thread);

/* Code that logs blocks has no counter to probe with, so its full event buffers stand in. Whether
 * this one does. It needs no lock. */
bool recording_is_due(const struct thread *thread);

/* Code that runs just the block at the thread's pc. NULL for code that stays in the first tier. */
const uint8_t *recording_code(struct thread *thread);

/* The same, noting where the last block went. NULL if the thread is not recording, or has just
 * finished. */
const uint8_t *recording_next(struct thread *thread);
