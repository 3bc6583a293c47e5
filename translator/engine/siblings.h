/* What a thread of a command can ask about the others of its process. Call these under the lock. */
#pragma once

#include "thread.h"

/* Each thread calls it for itself, before it runs any of the program. */
void siblings_join(struct thread *thread);

/* A thread that sleeps has replayed its event buffer. One that runs is behind in its modelled
 * events. */
void siblings_read(struct tr_sibling *sibling);

/* Before exit_group or exec kills the others, has those that log events replay them and stop.
 * It lets go of the lock meanwhile. */
void siblings_stop(struct thread *thread);
void siblings_resume(struct thread *thread);

/* Each thread calls it before it is given code. It lets go of the lock while it is stopped. */
void siblings_wait_if_stopped(struct thread *thread);

void siblings_sweep(const struct tr_sweep *sweep);

/* False without memory. */
bool siblings_swap_models(struct analysis *analysis);
