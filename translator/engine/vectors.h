/* With AVX-512, a check compares a cache line at a time. It borrows zmm31 and k7, which unlike the
 * lower registers can be used amid SSE or AVX code without slowing it down. */
#pragma once

#include "emit.h"

#include <signal.h>

enum { VECTOR_BYTES = 64 };

/* Whether the CPU and the kernel have what it takes. */
bool vectors_exist(void);

/* These need rax spilled, and code between them must leave it alone. */
void vectors_emit_spill(struct emitter *emitter);
void vectors_emit_unspill(struct emitter *emitter);

/* Sets the zero flag if the line, which must be within reach, has the expected bytes, of those in
 * the mask. */
void vectors_emit_compare(struct emitter *emitter, uint64_t line,
                          const uint8_t expected[VECTOR_BYTES], uint64_t mask);

/* For a signal that has found the registers spilled. */
void vectors_recover(const struct thread *thread, fpregset_t saved);
