/* The model of one thread's caches and data TLB. Each level keeps the lines that were used last. */
#pragma once

#include "models/event_buffer.h"

enum { UNUSED_SLOTS = 8, L1_SLOTS = UNUSED_SLOTS + 2 * TR_MOST_L1_LINES, SLOTS = 1 << 16 };
enum { HINTS = 1 << 16, PAGE_HINTS = 1 << 13, STREAMED_PAGES = 64 };

struct level {
    uint32_t sets, ways;
    uint32_t first_slot; /* or 0 for a level that has lists */
    uint64_t *lists;     /* each set's lines in order, from its newest; 0 for none */
};

struct hierarchy {
    struct level l1d, l1i, l2, llc, tlb;
    struct tr_geometry geometry;
    bool has_outer_caches, has_tlb; /* the rest is skipped until an event needs it */
    size_t bytes;
    uint64_t last_misses[STREAMED_PAGES]; /* lines, by their page */
    uint64_t now, l2_now;
    uint64_t orphaned_at; /* a line of data that has been used since then has its page in the TLB */

    /* The slots of the caches. Slot 0 stands for none. */
    _Alignas(64) uint64_t addresses[SLOTS]; /* 0 for none */
    char stagger[2048]; /* keeps a slot's two words from having like addresses, which would stall */
    _Alignas(64) uint64_t times[SLOTS]; /* each plus its slot's number */
    struct tlb_page *pages_of[L1_SLOTS];

    /* By the low bits of a line's number or a page's, the slot that last had it. */
    _Alignas(64) uint16_t hints[HINTS], l2_hints[HINTS];
    struct tlb_page *page_hints[PAGE_HINTS];

    /* The slots of the TLB. The first is that of lines whose page is not there. */
    _Alignas(64) struct tlb_page {
        uint64_t number; /* 0 for none */
        uint64_t lines;  /* a bit for each that is in level 1, and names this slot as its page's */
        uint64_t time;   /* of its last use, unless one of those lines has a later */
    } pages[];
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
