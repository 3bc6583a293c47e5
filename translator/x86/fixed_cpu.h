/* Part of the seam: the instructions by which a program would learn of the real CPU in a repeatable
 * run. */
#pragma once

#include "x86/emit.h"

#include <Zydis/Zydis.h>

#define MACHINE_PLATFORM "x86_64"

/* For AT_HWCAP. */
uint64_t fixed_cpu_capabilities(void);

/* For a thread at a system call in a function with no frame: if its caller passes the result
 * straight to a function of another module and keeps no copy, that function's slot; or else 0. */
uint64_t fixed_cpu_slot_given_result(const struct thread *thread);

/* Call it once the instruction has been weighed. */
void fixed_cpu_study(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                     const ZydisDecodedOperand *operands);

/* Goes before an instruction that saves or restores the processor's state. It spills rax to the
 * second spill. */
void fixed_cpu_emit_mask(struct emitter *emitter);

/* Does what the irregular instruction that the thread has just passed over would have. */
void fixed_cpu_finish(struct thread *thread, uint64_t *registers, uint64_t *flags);
