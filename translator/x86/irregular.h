/* Instructions whose effects depend on the processor's state, and the x87 instruction pointer.
 *
 * An AMX tile's load or store is one access for each row, with the shape that the tile has then. A
 * product of 16-bit tiles is 4 flops for each element of the result and row of the second source,
 * which is 16,384 for full tiles. Integer products have none.
 *
 * Saving or restoring the state is one access for each 64 bytes of the area that it uses:
 *
 *     fxsave, fxrstor  416 bytes
 *     xsave            each component that edx:eax asks for; it reads and writes 8 bytes of header
 *     xsaveopt         the same, less those in their initial state. One that is unchanged since
 *                      xrstor counts, though the CPU may skip it.
 *     xsavec           those asked for and not in their initial state, and 16 bytes of header
 *     xrstor           the header's 64, and those asked for that the header says were saved */
#pragma once

#include "x86/emit.h"

/* --- The x87 instruction pointer -------------------------------------------------------------- */

/* The x87 unit keeps the address of its last instruction, which is that of our copy. Wherever the
 * program can see it, the engine puts the original's in its place. The copy may have been flushed
 * by then, so translated code notes both addresses in its thread. */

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

/* --- Irregular instructions ------------------------------------------------------------------- */

/* A few instructions touch memory, or do flops, that their bytes alone do not tell: it depends on
 * the shapes of tiles, or on the parts of the processor's state that are in use. Others store an
 * address of our code. Such an *irregular* instruction runs as it is, but ends its block, and its
 * thread then comes to the engine, which works out what it did. */

/* These go just before the instruction, and just after it. Call them between decoder_begin() and
 * decoder_end(). */
void irregular_emit_before(struct emitter *emitter, const struct instruction *instruction);
void irregular_emit_after(struct emitter *emitter);

/* Counts and logs the one that the thread has just run, if any, and returns whether there was
 * one. The registers and flags are the program's, and get the results of one that is emulated. */
bool irregular_finish(struct thread *thread, uint64_t *registers, uint64_t *flags);
