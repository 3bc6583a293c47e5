/* Part of the seam: the instructions and registers that the virtual PMU deals in. */
#pragma once

#include "x86/decode.h"

/* The bits of a raw event that the driver sets for itself: the modes, pin control, the interrupt
 * and enabling. */
#define DRIVERS_EVENT_BITS UINT64_C(0x5b0000)

/* The registers that a sample may have, by their numbers in asm/perf_regs.h. */
#define SAMPLED_REGISTERS UINT64_C(0xff0fff)

uint64_t sampled_register(const struct thread *thread, unsigned number);

/* Marks an instruction that the engine is to answer. */
void pmu_study(struct instruction *instruction);

/* Does an rdpmc, if thread->notes.awaits_answer, once the thread's models have caught up. */
void pmu_answer(struct thread *thread);

/* Does the cpuid at `pc`. */
void pmu_identify(uint64_t pc, uint64_t *registers);
