/* The system calls by which a process comes to change code without a store or a change of mapping:
 * through a file, through /proc/PID/mem, or with ptrace. From before the first such change, the
 * code is checked, in whichever process of the command has it. Call these under the lock. */
#pragma once

#include "thread.h"

/* Makes the call and returns its result, or else releases the lock and leaves it to the runtime. */
long writers_call(struct thread *thread);

/* Notes the descriptors that were opened before the engine was there. In a command, only the first
 * program has any. */
void writers_take_stock(void);

/* Throws away code that has come to need checks. False if the news has come too late for that. */
bool writers_heed(struct thread *thread);
