/* The fixed addresses of a repeatable run. Call these under the lock. */
#pragma once

#include "core/thread.h"

/* The program's mappings go downwards from here. Code for those near it goes just above. */
#define LAYOUT_TOP UINT64_C(0x7fe000000000)

/* Moves the program and its loader, and gives the thread a new stack. */
void layout_start(struct thread *thread);

/* As memory_call(). */
long layout_memory_call(struct thread *thread);
