/* What recordings have found of the program's ways, and the plans for traces that follow from it.
 * Call these under the lock. */
#pragma once

#include "core/cache.h"
#include "core/reader.h"

/* --- Recordings ------------------------------------------------------------------------------- */

/* A block that has been recorded, whatever its context. */
struct recorded_block {
    const uint8_t *code; /* that runs it alone */
    uint64_t pc, last_pc, end;
    uint64_t target; /* of a direct branch at its end */
    uint8_t count;   /* of its instructions */
    enum kind kind;  /* of the last */
    bool is_indirect;
    bool keeps_context; /* its way out can */
    bool may_go_on;     /* a trace, past a plain instruction or a direct branch */

    /* For a call. */
    bool is_inlined, is_banned;
    uint64_t seen[2]; /* a Bloom filter of the ways that its callee has gone */
    uint8_t seen_count;
    uint8_t calls[2]; /* that were unfit to be inlined, and fit */
    uint8_t stays[2]; /* inlined ones that fell back, and that stayed in their context */
};

/* Takes the metadata numbers of the blocks that a thread has run, in order, and gives each its key.
 * A recording that is cut short has come to code that gets no traces. False without memory. */
bool traces_learn(const uint32_t *recorded, uint64_t *keys, size_t count, bool is_cut_short);

/* How many of these keys the trace of the first goes through; 1 if it has none. */
size_t trace_follow(const uint64_t *keys, size_t count);

/* Has the trace made again, if it no longer goes the program's way. */
void trace_review(uint64_t key);

/* --- Plans ------------------------------------------------------------------------------------ */

/* Whether the block has run often enough for a trace, and has none that is still good. */
bool trace_is_wanted(uint64_t key);

/* It lasts until the next. */
const struct plan *trace_plan(uint64_t key);

/* The first `legs` of the last plan have become a trace. `leader` is the number of the first trace
 * in its fragment, or 0 if it is that. Returns the leader. */
uint32_t trace_note_made(size_t legs, uint32_t leader);

bool trace_is_stale(uint32_t leader);

/* An address near which the block's code must be, to reach that of its callers. */
uint64_t trace_home(uint64_t key);
