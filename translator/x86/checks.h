/* The code that checks a block for changes before each run. */
#pragma once

#include "core/reader.h"
#include "core/thread.h"
#include "x86/emit.h"

#include <signal.h>

/* --- Comparing with AVX-512 ------------------------------------------------------------------- */

/* With AVX-512, a check compares a cache line at a time. It borrows zmm31 and k7, which unlike the
 * lower registers can be used amid SSE or AVX code without slowing it down. */

/* For a signal that has found the registers spilled. */
void vectors_recover(const struct thread *thread, fpregset_t saved);

/* --- Checks ----------------------------------------------------------------------------------- */

/* The code before a block that may change unseen, which compares the program's bytes with those
 * that were translated. Nothing in the program's memory is protected or marked, so it does not
 * matter who writes there, or how. */

enum { CHECKED_WORDS = 3 * TRACE_INSTRUCTIONS };

/* The ways out of a fragment's checks, which are emitted after its straight-line code. */
struct checks {
    size_t count, branch_count;
    struct check {
        struct situation situation;
        size_t branches_end;
    } each[2 * FRAGMENT_BLOCKS];
    uint8_t *after_branches[FRAGMENT_BLOCKS * (CHECKED_WORDS + STORE_ADDRESSES + 1)];
};

/* The check fails if the bytes differ, if the block's stores may come near them, or if a protection
 * key keeps it from reading them. Code between these two may change the arithmetic flags. */
void emit_check(struct emitter *emitter, struct checks *checks, const struct source_block *block,
                const struct code_range *range);
void emit_check_end(struct emitter *emitter, const struct source_block *block);

/* Each goes to the engine with `jit_number` as the thread's failed_fragment. Leaves `checks`
 * empty. */
void emit_check_exits(struct emitter *emitter, struct checks *checks, uint32_t jit_number);
