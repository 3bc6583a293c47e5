/* Where a system call may write in the program's memory. */
#pragma once

#include "thread.h"

/* Whether it writes nothing. */
bool outputs_are_harmless(uint64_t number);

/* Calls `visit` with each range, until that returns true, and says whether it did. The ranges are
 * a guess from the arguments for most calls: they miss a buffer of 2 GiB or more, one that only a
 * struct points to, as for ioctl(), and what is written after the call, as by io_uring. Call it
 * under the lock. */
bool outputs_find(const struct call *call, bool (*visit)(struct tr_range range, uint64_t context),
                  uint64_t context);
