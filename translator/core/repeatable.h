/* The fixed machine of a repeatable run. Unless they say otherwise, call these under the lock. */
#pragma once

#include "core/substitutes.h"

static inline bool is_repeatable(void) {
    return engine.control->machine.level;
}

/* For the first thread of a program, which is yet to run and is off the program's stack. */
void repeatable_start(struct thread *thread);

/* For a task that the parent is about to start. */
void repeatable_inherit(struct thread *child, struct thread *parent);

/* In the child. */
void repeatable_note_fork(void);

/* Whether it is a system call only because the fixed machine has no vDSO. */
bool repeatable_replaces_vdso(const struct syscall *call);

/* Sees each of the program's calls that comes to the engine. Returns whether it has made the call,
 * for which it may release the lock for a while. `lookup` is NULL unless the call is one. */
bool repeatable_serve(struct thread *thread, const struct lookup *lookup, long *result);
