/* The fixed randomness of a repeatable run. */
#pragma once

#include "core/thread.h"

/* The thread's next random word. It needs no lock. */
uint64_t randomness_next(struct thread *thread);

/* The seed of the next task or program that the thread starts. */
uint64_t randomness_branch(struct thread *thread);

/* The rest are called under the lock. */

void randomness_start(struct thread *thread);

/* The process is about to open a random device. */
void randomness_watch_reads(void);

/* The thread has been told this date. */
void randomness_note_date(struct thread *thread, struct timespec date);

/* Whether the thread's call of time() is the one in `srand(time(NULL))`. */
bool randomness_is_seeded_by(const struct thread *thread);

/* As repeatable_serve(). */
bool randomness_serve(struct thread *thread, long *result);
