/* A copy of a thread's registers and stack. */
#pragma once

#include "base/common.h"

enum { UNWIND_REGISTERS = 33 };

struct th_stack_copy {
    uint64_t pc;
    uint64_t registers[UNWIND_REGISTERS]; /* by their DWARF numbers */
    const void *bytes;                    /* from the stack pointer up */
    size_t length;
};
