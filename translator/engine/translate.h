/* Turns the program's code into code that also counts. */
#pragma once

#include "instruction.h"

struct translation {
    const uint8_t *code;
    /* Without code, why: KIND_MARKER or a later kind, or else KIND_PLAIN for want of memory. */
    enum kind obstacle;
};

/* Finds or makes the code for the thread's pc, under the lock. With `is_indirect`, the table of
 * indirect branches will lead there too. */
struct translation translate(struct thread *thread, bool is_indirect);
