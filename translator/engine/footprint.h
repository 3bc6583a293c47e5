/* Keeps account of our memory and page faults in a command's process, so that the host can take
 * them out of the kernel's figures. What is in doubt is left as the program's. */
#pragma once

#include "thread.h"

/* At the start of a command's program, and in the child of a fork. */
void footprint_start(void);
void footprint_note_fork(void);

/* Before we unmap memory of ours. This alone needs no lock. */
void footprint_note_unmapping(void *start, size_t bytes);

/* Before a call of the program's about memory, which may end its peak. */
void footprint_note_call(const uint64_t *registers);

/* Adds the process's account to the control segment, before exit or exec. If exec fails, it is
 * reopened. */
void footprint_settle(void);
void footprint_reopen(void);
