/* What a thread that logs does whenever it comes to the engine. */
#pragma once

#include "thread.h"

/* Whether the thread may have come only because a check at the start of a block has sent it. */
bool analysis_is_routine(const struct thread *thread);

/* Brings its models, samples and counts up to date. Call it without the lock. False without memory.
 */
bool analysis_catch_up(struct thread *thread, bool has_registers);

/* For a thread that has caught up, and may be killed before it runs again. If it does run, its next
 * block brings it back to the engine. */
void analysis_close_buffer(struct thread *thread);

/* Sends the library's signal if samples await it. Where that would be awkward, the other brings the
 * thread back at its next block. */
void analysis_announce(struct thread *thread);
void analysis_announce_later(struct thread *thread);
