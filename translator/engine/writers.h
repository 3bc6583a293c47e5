/* The system calls by which a process comes to change code without a store or a change of mapping:
 * through a file, through /proc/PID/mem, or with ptrace. From before the first such change, the
 * code is checked, in whichever process of the command has it. Call these under the lock. */
#pragma once

#include "thread.h"

/* Releases the lock and leaves the call to the runtime. */
_Noreturn void writers_call(struct thread *thread);

/* For a thread that comes back at `pc`, with `result` in rax, perhaps without having made that
 * call. It may release the lock for a while. */
void writers_note_result(struct thread *thread, uint64_t pc, long result);

/* Notes the descriptors that were opened before the engine was there. In a command, only the first
 * program has any. */
void writers_note_inherited(void);

/* Throws away code that has come to need checks. False if the news has come too late for that. */
bool writers_heed(struct thread *thread);
