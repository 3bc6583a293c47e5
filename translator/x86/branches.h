/* The branches that end a block.
 *
 * An indirect branch stores its target as the thread's pc, spills rcx, and jumps through the table
 * to a lookup entry (x86/links.h).
 *
 * A call is a real call, and a return a real return, so that the processor's prediction of returns
 * keeps working. But in between, the stack has the program's own return address, so exceptions,
 * longjmp() and stack walks see nothing of us. A trace may do without both (x86/guards.h). */
#pragma once

#include "x86/counting.h"

/* A conditional branch, which the block has counted as taken. If it is not, the code goes on. */
void emit_two_ways(struct emitter *emitter, const struct instruction *branch);

void emit_direct_jump(struct emitter *emitter, const struct instruction *jump);

/* What xbegin does before it jumps to its fallback. Our counting would overflow many transactions
 * and be undone with the rest, so each aborts at once, as the processor may have any do. */
void emit_abort(struct emitter *emitter);

void emit_syscall(struct emitter *emitter, uint64_t pc);

/* Puts the target of an indirect jump or call in rcx, which must be spilled and unchanged. */
void emit_load_target(struct emitter *emitter, const struct instruction *branch);

/* What a call still needs once the straight-line code is done. */
struct trampoline {
    uint8_t *site; /* of the call's offset */
    struct situation before;
    struct tr_weights weights;
    uint64_t target, return_pc; /* the target is 0 for an indirect call */
};

/* Each emits `tally` too, which may be NULL, since it has a register to spare. A probe
 * (core/recording.h) needs a tally that is not empty. */
void emit_indirect_jump(struct emitter *emitter, const struct instruction *jump,
                        const struct tally *tally, bool has_probe);
void emit_return(struct emitter *emitter, const struct instruction *instruction,
                 const struct tally *tally, bool has_probe);

/* The code after it must be the lookup entry for the return. */
void emit_call(struct emitter *emitter, const struct instruction *call,
               struct trampoline *trampoline);
void emit_trampoline(struct emitter *emitter, const struct trampoline *trampoline);
