/* Which of the program's memory is code, and the system calls that change that. */
#pragma once

#include "core/thread.h"

/* --- Known mappings --------------------------------------------------------------------------- */

/* Which of the program's memory is code, and how it can change. Call these under the lock. */

/* Advice by which the program makes any access to a page fault, unseen in /proc. */
enum { GUARD_INSTALL = 102 };

/* Memory that one translation may read. */
struct code_range {
    uint64_t start, end;
    bool is_generated; /* it is one page, with at most an instruction of the next */
    bool may_change;   /* without a system call that we see */
    uint32_t denials;  /* the protection keys that would keep a check from reading it */
    bool has_alias;    /* a store to some other address may change it */
    /* If it is a whole mapping of a file that is fixed, and can all be read; or 0. */
    uint64_t inode, file_offset;
};

/* False when the address is not executable. The range has the same UNCOUNTED_BIT as `pc`. */
bool mappings_find(uint64_t pc, struct code_range *found);

/* Forgets what was known of a range that has changed. Returns whether it had such code. */
bool mappings_forget(struct tr_range changed);

/* Whether the loader has made the data there read-only. If so, a change to that will flush. */
bool mappings_rely_on(uint64_t address);

/* --- System calls about memory ---------------------------------------------------------------- */

/* The system calls that can change the program's code. */

/* Called with the lock held. Returns the call's result with it held, or else releases it and leaves
 * a harmless call to the runtime. */
long memory_call(struct thread *thread);

/* In the child, with the lock held. */
void memory_note_fork(void);
