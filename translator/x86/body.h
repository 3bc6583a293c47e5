/* Part of the seam: the code for one block. Call these under the lock, and for a fragment that has
 * blocks, between decoder_begin() and decoder_end(). */
#pragma once

#include "core/reader.h"
#include "x86/emit.h"

struct block_options {
    bool is_entrance; /* other code can jump to it */
    bool may_unroll;
    bool may_probe; /* see core/recording.h */
};

/* Whether instruction number `index` loads the stack pointer, perhaps with another stack's. */
bool may_switch_stacks(const struct source_block *block, size_t index);

/* An exact profile must look at such a stack before the program changes it. So the block ends
 * there, and its thread comes to the engine. */
static inline bool ends_in_stack_load(const struct source_block *block) {
    return follows_functions() && !is_uncounted(block->instructions[0].pc) &&
           may_switch_stacks(block, block->count - 1);
}

/* Takes each instruction of a block in turn, with its accesses. Returns whether the model of the
 * core can work those out, and nothing else needs them logged. */
struct accesses;
bool operations_imply(const struct source_block *block, size_t index,
                      const struct accesses *accesses);

/* Then this gives the logged block of that number its operations. */
void operations_describe(const struct source_block *source, uint32_t number);

/* Emits a block with all that checks, counts and logs it, but leaves a call at its end to the
 * caller. Returns whether the code goes on to the next instruction. */
bool emit_block(struct emitter *emitter, const struct source_block *block,
                const struct code_range *range, struct block_options options);

/* The code after it must be the lookup entry for the return. */
void emit_block_call(struct emitter *emitter, const struct instruction *call);

/* Ends a fragment, with the ways out that its blocks and calls have put off. A check that fails
 * goes to the engine with `jit_number` as the thread's failed_fragment. */
void emit_deferred(struct emitter *emitter, uint32_t jit_number);
