/* The fixed addresses of a repeatable run. Call these under the lock. */
#pragma once

#include "core/thread.h"

#include <elf.h>

/* The program's mappings go downwards from here. Code for those near it goes just above. */
#define LAYOUT_TOP UINT64_C(0x7fe000000000)

/* The program's segments, where they now are. None if they could not be found. */
extern struct program_segments {
    const Elf64_Phdr *first, *end;
    uint64_t bias;
} layout_program;

/* Moves the program and its loader, and gives the thread a new stack. */
void layout_start(struct thread *thread);

/* As memory_call(). */
long layout_memory_call(struct thread *thread);
