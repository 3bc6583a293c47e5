/* Restartable sequences, for the library's threads. The kernel would not abort our copy of one, so
 * a thread that comes to one must go native. A command's threads cannot register for them. */
#pragma once

#include "instruction.h"

/* Says where each thread's struct rseq is, from its fs base; or 0 if that is not known. */
void rseq_set_up(int64_t offset);

/* Whether it takes the address of a sequence's descriptor, or stores a word shortly before the
 * signature of a handler for aborts. Its code ends at `limit`. */
bool rseq_is_started_by(const struct instruction *instruction, uint64_t limit);

/* For a sequence that has neither sign: whether the thread has begun a sequence. If it
 * is inside one, that is aborted. */
bool rseq_abort_if_begun(struct thread *thread);
