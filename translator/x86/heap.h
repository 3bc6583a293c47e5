/* Part of the seam: the code that watches the program's allocators, for models/heap.c.
 *
 * The rest of the engine uses only the first two functions. */
#pragma once

#include "x86/emit.h"

/* Whether a thread that has left the call has done so by returning from it. */
static inline bool has_returned(const struct heap_call *call, uint64_t pc, uint64_t stack_pointer) {
    return pc == call->return_pc && stack_pointer == ~call->frame + sizeof(uint64_t);
}

/* The start of the call instruction that has this return address, as far as its bytes tell. */
uint64_t call_before(uint64_t return_pc);

/* For the start of a block. Emits nothing unless an allocator starts there. */
void heap_emit_entry(struct emitter *emitter);

/* For a return or an indirect jump that has been taken, with its target in rcx, which stays there.
 * Returns the end of a short branch that is to lead to heap_return, or NULL. */
uint8_t *heap_emit_watch(struct emitter *emitter, const struct instruction *branch);

/* The instructions that those two add to a block, near enough. */
unsigned heap_operations(uint64_t pc, const struct instruction *last);

/* The places in heap_return.S, in order. */
extern const char heap_return[], heap_return_spilled[], heap_return_counted[], heap_return_sized[],
    heap_return_logged[], heap_return_pushed[], heap_return_end[];

/* For a thread that a signal has found there: makes what it has done all or nothing. */
void heap_return_settle(struct thread *thread, const char *at);
