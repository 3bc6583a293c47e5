/* Building fragments, and recording the traces that hot ones are built from. */
#pragma once

#include "core/thread.h"
#include "x86/decode.h"

/* --- Building --------------------------------------------------------------------------------- */

/* A block is counted as a whole, at the cheapest place in it. A fragment is the blocks that are
 * translated together, each falling into the next. Call these under the lock. */

enum tier {
    TIER_FIRST,
    TIER_RECORDING, /* one block, which nothing else can enter, and whose every way out is the
                       engine */
    TIER_HOT,       /* its blocks are traces, and take the place of earlier code */
};

struct translation {
    const uint8_t *code;
    /* Without code, why: KIND_MARKER or a later kind, or else KIND_PLAIN for want of memory. */
    enum kind obstacle;
    bool has_loaded; /* kept code in place of making any, so the caller must look again */
    /* For TIER_RECORDING: its last instruction, until the next call. */
    const struct instruction *last;
};

/* These may flush first. With `needs_lookup_entry`, the table of indirect branches will lead
 * there. */
struct translation fragment_make(struct thread *thread, uint64_t pc, enum tier tier,
                                 bool needs_lookup_entry);

/* Adds only a lookup entry, for a block that has code. False without memory. */
bool fragment_make_lookup_entry(uint64_t pc);

/* --- Trace recording -------------------------------------------------------------------------- */

/* Hot code is translated again as traces, along the ways that its branches go.
 *
 * Returns and indirect jumps of the first tier have a probe, which now and then brings their thread
 * to the engine. It then runs some thousands of blocks one at a time, each of which comes back to
 * the engine and so tells where it went. Call these under the lock. */

void recording_note_probe(struct thread *thread);

/* Code that logs blocks has no counter to probe with, so its full event buffers stand in. Whether
 * this one does. It needs no lock. */
bool recording_is_due(const struct thread *thread);

/* Code that runs just the block at the thread's pc. NULL for code that stays in the first tier. */
const uint8_t *recording_code(struct thread *thread);

/* The same, noting where the last block went. NULL if the thread is not recording, or has just
 * finished. */
const uint8_t *recording_next(struct thread *thread);
