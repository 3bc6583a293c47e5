/* Which of the program's memory is code, and how it can change. Call these under the lock. */
#pragma once

#include "maps.h"
#include "thread.h"

enum { LONGEST_INSTRUCTION = 15 };

/* Advice by which the program makes any access to a page fault, unseen in /proc. */
enum { GUARD_INSTALL = 102 };

/* Memory that one translation may read. */
struct code_range {
    uint64_t start, end;
    bool is_generated; /* it is one page, with at most an instruction of the next */
    bool may_change;   /* without a system call that we see */
    uint32_t denials;  /* the bits of PKRU that would keep a check from reading it */
    bool has_alias;    /* a store to some other address may change it */
};

/* False when the address is not executable. The range has the same UNCOUNTED_BIT as `pc`. */
bool mappings_find(uint64_t pc, struct code_range *found);

/* Whether the range has code in use that is not generated, so that only a flush gets rid of it. */
bool mappings_has_fixed(struct tr_range range);

/* Forgets what was known of a range that has changed. Returns whether it had such code. */
bool mappings_forget(struct tr_range changed);

/* Saves a look in /proc for a range that the program has just mapped as code. */
void mappings_add(const struct maps_line *line);

/* Call it before each of the program's system calls about memory, with its registers. */
void mappings_note_call(const uint64_t *r);
