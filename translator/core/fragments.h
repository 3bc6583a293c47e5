/* Building fragments. */
#pragma once

#include "core/thread.h"
#include "x86/decode.h"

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
    /* For TIER_RECORDING: what it was made from, until the next call. */
    const struct source_block *block;
    bool may_follow; /* the branch at its end */
};

/* These may flush first. With `needs_lookup_entry`, the table of indirect branches will lead
 * there. For TIER_HOT, `pc` is a key (core/cache.h). */
struct translation fragment_make(struct thread *thread, uint64_t pc, enum tier tier,
                                 bool needs_lookup_entry);

/* Adds only a lookup entry, for a block that has code. False without memory. */
bool fragment_make_lookup_entry(uint64_t pc);
