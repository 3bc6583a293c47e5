/* Part of the seam: what the library's threads need in order to run beside native ones. */
#pragma once

#include "x86/decode.h"

/* --- The patch of sigaction() ----------------------------------------------------------------- */

/* Brings the sigaction() calls of native threads to the engine, while the library translates
 * others. A handler that went straight to the kernel would run natively on those, and see our
 * addresses.
 *
 * The C library makes that system call in one place, just after `mov eax, SYS_rt_sigaction`. We
 * write a jump over the mov, and translate it as the mov that it was. Call these under the lock. */

/* The host makes the first such call, through the C library. `pc` is at the system call. */
void sigaction_patch_note_call(uint64_t pc);

/* Writes or removes the jump, after a change in which threads there are. */
void sigaction_patch_update(void);

bool sigaction_patch_is_at(uint64_t address);

/* Makes the decoded jump stand for the mov. It keeps its bytes, which a check compares. */
void sigaction_patch_hide(struct instruction *jump);

/* The bytes that it replaces. */
#define SIGACTION_MOVE_BYTES 0xb8, SYS_rt_sigaction, 0, 0, 0

/* --- Restartable sequences -------------------------------------------------------------------- */

/* Restartable sequences, for the library's threads. The kernel would not abort our copy of one, so
 * a thread that comes to one must go native. A command's threads cannot register for them. */

/* Says where each thread's struct rseq is, from its fs base; or 0 if that is not known. */
void rseq_set_up(int64_t offset);

enum { MOVE_FROM_REGISTER = 0x89, MOVE_TO_REGISTER = 0xb8, MOVE_TO_OPERAND = 0xc7 };

/* Whether the next could say so of any instruction of this one's form. */
static inline bool rseq_may_be_started_by(const struct instruction *instruction) {
    return (instruction->is_lea && instruction->is_rip_relative) ||
           (instruction->opcode & ~7) == MOVE_TO_REGISTER ||
           instruction->opcode == MOVE_TO_OPERAND ||
           (instruction->opcode == MOVE_FROM_REGISTER && instruction->writes_memory);
}

/* Whether it takes the address of a sequence's descriptor, or stores a word shortly before the
 * signature of a handler for aborts. Its code ends at `limit`. Only the library need ask. */
bool rseq_is_started_by(const struct instruction *instruction, uint64_t limit);

/* For a sequence that has neither sign: whether the thread has begun a sequence. If it
 * is inside one, that is aborted. */
bool rseq_abort_if_begun(struct thread *thread);
