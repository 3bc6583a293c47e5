/* Living within the program's seccomp filters and resource limits. */
#pragma once

#include "core/thread.h"

/* --- Resource limits -------------------------------------------------------------------------- */

/* Our memory counts against the program's resource limits, and the program comes first. Call these
 * under the lock. */

/* The last that was read, since a seccomp filter may forbid reading it. */
uint64_t limit_of(int resource);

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

/* --- Seccomp filters -------------------------------------------------------------------------- */

/* A program's seccomp filters judge our system calls too. A command's process stays translated
 * under a filter that allows the few that the engine cannot do without, and the engine then skips
 * any other that the filter forbids. Before any other filter, the whole process goes native. No
 * filter is ever changed. Call these under the lock. */

/* Whether the thread's prctl() or seccomp() installs a filter, or restricts system calls in another
 * way. */
bool sandbox_is_entered_by(const struct thread *thread);

/* Makes that call and gives its result, or goes native before it. */
long sandbox_enter(struct thread *thread);

/* Whether its filters keep the kernel from carrying out the thread's system call. */
bool sandbox_forbids(struct thread *thread);

/* For the first thread of a program, which is under the filters of the one that called exec. */
void sandbox_inherit(struct thread *thread);
