/* Brings the sigaction() calls of native threads to the engine, while the library translates
 * others. A handler that went straight to the kernel would run natively on those, and see our
 * addresses.
 *
 * The C library makes that system call in one place, just after `mov eax, SYS_rt_sigaction`. We
 * write a jump over the mov, and translate it as the mov that it was. Call these under the lock. */
#pragma once

#include "instruction.h"

/* The host makes the first such call, through the C library. `pc` is at the system call. */
void sigaction_patch_note_call(uint64_t pc);

/* Writes or removes the jump, after a change in which threads there are. */
void sigaction_patch_update(void);

bool sigaction_patch_is_at(uint64_t address);

/* Makes the decoded jump stand for the mov. It keeps its bytes, which a check compares. */
void sigaction_patch_hide(struct instruction *jump);

/* The bytes that it replaces. */
#define SIGACTION_MOVE_BYTES 0xb8, SYS_rt_sigaction, 0, 0, 0
