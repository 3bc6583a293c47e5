/* What translation costs in time, memory and page faults, for the host to take out of its
 * figures. */
#pragma once

#include "core/thread.h"

/* --- Time ------------------------------------------------------------------------------------- */

/* Keeps account of what translation costs, so that the host can take it out of cycles and rates.
 * Time in the engine is measured. Added code is too short to time, so each block
 * counts it. */

/* These go around the engine's own work, and may be repeated. Past a fifth of a millisecond the
 * thread has probably lost its CPU, so the rest goes to stalled_ticks. */
void overhead_start_clock(struct thread *thread);
void overhead_stop_clock(struct thread *thread);

/* --- Memory and faults ------------------------------------------------------------------------ */

/* Keeps account of our memory and page faults in a command's process, so that the host can take
 * them out of the kernel's figures. What is in doubt is left as the program's. */

/* At the start of a command's program, and in the child of a fork. */
void footprint_start(void);
void footprint_note_fork(void);

/* After each fork our pages fault again as we write to them, which leaves no trace. So from its
 * first, a parent watches the kernel's count around the work that writes the most. */
void footprint_prepare_fork(void);
long footprint_watch(void);
void footprint_unwatch(long before);

/* Before we unmap memory of ours. This and the next two need no lock. */
void footprint_note_unmapping(void *start, size_t bytes);

/* The calling thread's so far, or an error. */
long footprint_count_faults(void);

/* After so many pages of ours have come in with one fault. */
void footprint_note_huge(size_t pages);

/* Before we free about so much, which may have been a part of the process's peak. */
void footprint_note_shrinking(size_t bytes);

/* Before a call of the program's about memory, which may end its peak. */
void footprint_note_call(const struct syscall *call);

/* Adds the process's account to the control segment, before exit or exec. If exec fails, it is
 * reopened. */
void footprint_settle(void);
void footprint_reopen(void);
