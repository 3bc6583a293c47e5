/* Code that takes much of the time is translated again, along the ways that its branches go.
 *
 * Returns and indirect jumps of the first tier have a probe, which now and then brings their thread
 * to the engine. It then runs some thousands of blocks as scouts, each of which comes back and so
 * tells where it went. Call these under the lock. */
#pragma once

#include "thread.h"

void scouts_note_probe(struct thread *thread);

/* Code that runs just the block at the thread's pc. NULL for code that stays in the first tier. */
const uint8_t *scout_code(struct thread *thread);

/* The scout for the thread's pc, or NULL if the thread is not scouting, or has just finished. */
const uint8_t *scouts_lead(struct thread *thread);
