/* The x87 unit keeps the address of its last instruction, which is that of our copy. Wherever the
 * program can see it, the engine puts the original's in its place. The copy may have been flushed
 * by then, so translated code notes both addresses in its thread. */
#pragma once

#include "emit.h"

/* Where the pointer is among the fields, of 16 or 32 bits, that fnsave and fnstenv store. */
enum { FNSAVE_POINTER_FIELD = 3 };

/* Goes after an instruction that sets the pointer, unless another will before the code branches. */
void x87_emit_note(struct emitter *emitter, const struct instruction *instruction,
                   const uint8_t *copy);

/* `field` has the pointer's low bytes, as the thread has saved them. Returns whether they were
 * those of the last copy that it noted. */
bool x87_fix_pointer(const struct thread *thread, void *field, size_t bytes);

/* Fixes the pointer in the unit itself, for a thread that is about to go native. */
void x87_fix_fpu(const struct thread *thread);
