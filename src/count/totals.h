/* Running totals of events that may share the hardware.
 *
 * Scaling a whole total by its whole coverage would spread a late shortage over early counts, and
 * could make the total fall. So each stretch is scaled by its own coverage and added on. Likewise
 * cycles are estimated for each stretch between two readings. */
#pragma once

#include "count/sources/layout.h"

struct th_milestone {
    uint64_t *words;  /* a reading */
    uint64_t *totals; /* the events' totals at that reading */
};

struct th_totals {
    const struct th_layout *layout;
    struct th_milestone older, recent;
    uint64_t *latest;     /* the reading that was given last */
    uint64_t *zero;       /* the reading at the last reset */
    uint64_t *highest;    /* the totals given last */
    uint64_t *difference; /* room to work */
};

/* How many words of memory th_totals_init() needs. */
size_t th_totals_memory(const struct th_layout *layout);
void th_totals_init(struct th_totals *totals, const struct th_layout *layout, uint64_t *memory);

void th_totals_reset(struct th_totals *totals, const uint64_t *words);

/* Totals at the reading `words`. Returns whether they are all plain counts, with no time missed. */
bool th_totals_update(struct th_totals *totals, const uint64_t *words, uint64_t *values);

/* One event's count since the last reset, as a single stretch. */
struct th_count th_totals_count(struct th_totals *totals, const uint64_t *words, size_t event);
