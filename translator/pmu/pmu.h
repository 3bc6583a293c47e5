/* The virtual PMU, which answers a command's perf_event_open() for hardware events.
 *
 * It does a kernel driver's work inside the command's engines, so it needs no help from perf_event.
 * An *event* is what a descriptor stands for, and it has a *counter* on each task that it follows.
 * A counter is a difference of totals that the task's thread context has anyway, so counting adds
 * no code. The tables are in shared memory (virtual_pmu.h), under one lock for all processes.
 *
 * This header has the calls that the rest of the engine makes, and only if engine.pmu is set. Call
 * them under the engine's lock, unless they say otherwise. */
#pragma once

#include "core/thread.h"

/* --- Tasks ------------------------------------------------------------------------------------ */

/* For the first thread of a program. It sets engine.pmu. */
void pmu_start(struct thread *thread);

/* Before clone(), and in each of the two threads after it. The first returns what the second needs.
 */
struct pmu_ticket pmu_clone_begin(struct thread *parent, struct thread *child);
void pmu_clone_end(struct thread *parent, struct pmu_ticket ticket, long result);
void pmu_child_start(struct thread *child);

void pmu_exec_begin(struct thread *thread);
void pmu_exec_failed(struct thread *thread, bool tries_natively);
void pmu_exit(struct thread *thread, bool is_whole_process);

/* The thread goes native, so the events that follow it can no longer be read. */
void pmu_lose(struct thread *thread);

/* Gives the thread the counting, models and samplers that its counters need. It may flush. False
 * without memory. */
bool pmu_heed(struct thread *thread);

/* --- System calls ----------------------------------------------------------------------------- */

/* Returns whether it has made the thread's call. It may let go of the lock meanwhile. */
bool pmu_serve(struct thread *thread, long *result);

/* After a call about memory. */
void pmu_note_memory(struct thread *thread, long result);

/* --- Instructions and overflows --------------------------------------------------------------- */

/* Whether the process has mapped an event's page, and so may read the counters' registers. */
bool pmu_has_registers(void);

/* The signature that cpuid is to give the code at this address, or 0 for the real one. */
uint32_t pmu_cpu_signature_at(uint64_t pc);

/* The rest need no lock, and are for the calling thread once it has caught up. */

/* The register that a mapped page names, by its index less one. */
uint64_t pmu_register(struct thread *thread, uint32_t number);

/* The thread's instructions, cycles or reference cycles, for 0, 1 or 2. */
uint64_t pmu_fixed_register(struct thread *thread, uint32_t number);

struct sampler;
void pmu_overflow(struct sampler *sampler, const struct tr_sample *sample);

/* Sends a signal for an overflow, if thread->pmu.has_overflows. */
void pmu_announce(struct thread *thread);
