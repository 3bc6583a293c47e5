/* Which of the program's memory is code, and whether it can change behind our back. Call these
 * under the lock. */
#pragma once

#include "thread.h"

struct code_range {
    uint64_t start;  /* of the mapping */
    uint64_t end;    /* of the executable memory that goes on from the address without a gap */
    bool may_change; /* without a system call that we see */
};

/* False when the address is not executable. */
bool mappings_find(uint64_t address, struct code_range *found);

/* Whether code from the range is in use without being checked before each run. */
bool mappings_has_unchecked(struct tr_range range);

/* Forgets what was known of a range that has changed. Returns whether code from it was in use. */
bool mappings_forget(struct tr_range changed);

/* Saves a look in /proc for a range that the program has just mapped as code. */
void mappings_add(struct tr_range range, bool may_change);
