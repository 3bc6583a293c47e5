/* Where a system call may write in the program's memory. */
#pragma once

#include "thread.h"

/* Whether it writes nothing. */
bool outputs_are_harmless(uint64_t number);

/* Calls `visit` with each range, until that returns true, and says whether it did. The ranges err
 * on the large side. Call it under the lock. */
bool outputs_find(const struct call *call, bool (*visit)(struct tr_range range, uint64_t context),
                  uint64_t context);
