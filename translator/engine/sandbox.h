/* A program's seccomp filters judge our system calls too. A command's process stays translated
 * under a filter that allows the few that the engine cannot do without, and the engine then skips
 * any other that the filter forbids. Before any other filter, the whole process goes native. No
 * filter is ever changed. Call these under the lock. */
#pragma once

#include "thread.h"

/* Whether the thread's prctl() or seccomp() installs a filter, or restricts system calls in another
 * way. */
bool sandbox_is_entered_by(const struct thread *thread);

/* Makes that call and gives its result, or goes native before it. */
long sandbox_enter(struct thread *thread);

/* Whether its filters keep the kernel from carrying out the thread's system call. */
bool sandbox_forbids(struct thread *thread);

/* For the first thread of a program, which is under the filters of the one that called exec. */
void sandbox_inherit(struct thread *thread);
