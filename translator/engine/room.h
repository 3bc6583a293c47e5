/* Our memory counts against the program's resource limits, and the program comes first. Call these
 * under the lock. */
#pragma once

#include "thread.h"

/* At the start of a command's program, and whenever it has changed its limits. */
void room_read_limits(void);

/* After a call about memory or limits. If it may have failed for the room that we take, the thread
 * goes native to make it again. If it has left the stack no room to grow, the engine is abandoned.
 */
void room_check(struct thread *thread, long result);

/* Whether a mapping is certainly ours. */
bool room_is_ours(struct tr_range range);

/* mlockall(), for the program's own memory alone. */
long room_lock_all(struct thread *thread);

/* For a thread that has been unlisted to go native: frees what nobody needs any more. True if that
 * is the whole engine, whose own range runtime_go_native() is then to unmap. */
bool room_give_back(const struct thread *thread);
