/* The model of one thread's caches and data TLB. Each level keeps the lines that were used last. */
#pragma once

#include "trace/entries.h"

enum { FILTER_SLOTS = 4096 };

struct level {
    uint64_t *lines; /* set by set, each from its newest to its oldest; 0 for none */
    uint32_t sets, ways;
};

struct hierarchy {
    /* The addresses of lines and pages that are the newest in their sets, so that using them again
     * changes nothing. */
    uint64_t newest_lines[FILTER_SLOTS], newest_pages[FILTER_SLOTS];
    struct tr_geometry geometry;
    struct level levels[TR_LEVELS];
    bool has_outer_caches, has_tlb; /* the rest is skipped until an event needs it */
    size_t bytes;
};

/* Empty. NULL without memory. */
struct hierarchy *hierarchy_new(const struct tr_geometry *geometry);
void hierarchy_free(struct hierarchy *hierarchy);

/* Turns on the parts that these events need. */
void hierarchy_prepare(struct hierarchy *hierarchy, uint32_t wanted);

/* Whether the entry is an access that hits and changes nothing. Any other kind has a tag too large
 * to pass. */
static inline bool hierarchy_can_skip(const struct hierarchy *hierarchy, uint64_t entry) {
    uint64_t address = address_in(entry);
    uint64_t in_line = address - hierarchy->newest_lines[entry / TR_LINE_BYTES % FILTER_SLOTS];
    uint64_t in_page = address - hierarchy->newest_pages[entry / TR_PAGE_BYTES % FILTER_SLOTS];
    return (in_line << USE_BITS) + (entry >> ADDRESS_BITS) < TR_LINE_BYTES << USE_BITS &&
           in_page < TR_PAGE_BYTES;
}

/* Adds what the access causes to `totals`. */
void hierarchy_use(struct hierarchy *hierarchy, uint64_t address, unsigned bytes, enum use use,
                   uint64_t totals[TR_EVENTS]);

void hierarchy_evict(struct hierarchy *hierarchy, uint64_t address);
void hierarchy_flush(struct hierarchy *hierarchy);

/* Reads lines that the program cannot have. */
void hierarchy_pollute(struct hierarchy *hierarchy, uint64_t bytes);
