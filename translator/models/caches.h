/* The model of one thread's caches and data TLB. Each level keeps the lines that were used last. */
#pragma once

#include "models/event_buffer.h"

enum { HINTS = 1 << 15, UNUSED_SLOTS = 8, SLOTS = UNUSED_SLOTS + 2 * TR_MOST_L1_LINES };
enum { STREAMED_PAGES = 64 };

struct level {
    uint32_t sets, ways;
    uint32_t first_slot; /* at level 1 */
    uint64_t *lines;     /* at the others: each set in order, from its newest; 0 for none */
};

struct hierarchy {
    struct level levels[TR_LEVELS];
    struct tr_geometry geometry;
    bool has_outer_caches, has_tlb; /* the rest is skipped until an event needs it */
    size_t bytes;
    uint64_t last_misses[STREAMED_PAGES]; /* lines, by their page */

    /* Nearly all accesses hit at level 1, so there a hit only notes the time in its line's slot,
     * and a miss looks for the oldest. */
    uint64_t now;
    _Alignas(64) uint64_t addresses[SLOTS]; /* 0 for none */
    char stagger[2048]; /* keeps a slot's two words from having like addresses, which would stall */
    _Alignas(64) uint64_t times[SLOTS];
    /* By the low bits of a line's number, the slot that last had it. The hints of a page are wiped
     * when it stops being the newest in its set of the TLB, so a hit by a hint leaves that as is.
     */
    _Alignas(64) uint16_t hints[HINTS];

    _Alignas(PAGE_BYTES) uint64_t lines[]; /* so that few sets lie across two pages */
};

/* Empty. NULL without memory. */
struct hierarchy *hierarchy_new(const struct tr_geometry *geometry);
void hierarchy_free(struct hierarchy *hierarchy);

/* Turns on the parts that these events need. */
void hierarchy_prepare(struct hierarchy *hierarchy, tr_event_set wanted);

/* Replays entries while they are plain accesses, and returns the first that is not. One that is not
 * must come. With `stops_at_miss` it also leaves any access that may miss. */
const uint64_t *hierarchy_run(struct hierarchy *hierarchy, const uint64_t *entry,
                              bool stops_at_miss, uint64_t totals[TR_EVENTS]);

/* The entries of blocks that have been passed over. */
struct passed_blocks {
    uint64_t *end;        /* where the next copy goes; there must be room for one more */
    const uint64_t *last; /* where the last was */
};

/* Replays accesses while they are sure to hit, and copies out the entries of blocks among them.
 * Returns the first entry that is neither, which must come. */
const uint64_t *hierarchy_run_hits(struct hierarchy *hierarchy, const uint64_t *entry,
                                   struct passed_blocks *blocks);

/* Adds what the access causes to `totals`. */
void hierarchy_use(struct hierarchy *hierarchy, uint64_t address, unsigned bytes, enum use use,
                   uint64_t totals[TR_EVENTS]);

void hierarchy_evict(struct hierarchy *hierarchy, uint64_t address);
void hierarchy_flush(struct hierarchy *hierarchy);

/* Reads lines that the program cannot have. */
void hierarchy_pollute(struct hierarchy *hierarchy, uint64_t bytes);
