/* Our memory counts against the program's resource limits, and the program comes first. Call these
 * under the lock. */
#pragma once

#include "thread.h"

/* At the start of a command's program, and whenever it has changed its limits. */
void limits_read(void);

/* After a call about memory or limits. If it may have failed for the room that we take, the thread
 * goes native to make it again. If it has left the stack no room to grow, the engine is abandoned.
 */
void limits_check(struct thread *thread, long result);

/* Whether a mapping is certainly ours. */
bool is_our_mapping(struct tr_range range);

/* mlockall(), for the program's own memory alone. */
long lock_programs_memory(struct thread *thread);

/* For a thread that has been unlisted to go native: frees what nobody needs any more. True if that
 * is the whole engine, whose own range runtime_go_native() is then to unmap. */
bool give_memory_back(const struct thread *thread);
