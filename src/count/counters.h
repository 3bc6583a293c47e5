/* Sets of counters. */
#pragma once

#include "count/sources/layout.h"
#include "count/sources/meter.h"

#include <sys/queue.h>

/* ---- Totals ----
 * Running totals of events that may share the hardware.
 *
 * Scaling a whole total by its whole coverage would spread a late shortage over early counts, and
 * could make the total fall. So each stretch is scaled by its own coverage and added on. Likewise
 * cycles are estimated for each stretch between two readings. */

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

/* ---- Sets ----
 * The inside of a set of counters. */

/* A copy of a set's progress that another part keeps, for th_words_since(). */
struct th_counters_mark {
    uint64_t *words;
    LIST_ENTRY(th_counters_mark) link;
};

struct tallyho_counters {
    uint64_t quick_owner;   /* the owner while every event has a shortcut, else NO_THREAD */
    size_t later_shortcuts; /* after the first */

    uint64_t owner;
    bool is_running;
    bool may_be_quick; /* every event is just one hardware counter */
    struct th_meter meter;
    struct th_totals totals;
    LIST_ENTRY(tallyho_counters) link;
    LIST_HEAD(, th_counters_mark) other_marks;

    /* Arrays of words, in one allocation that starts at `raw`. */
    uint64_t *raw;      /* as the meter gave them last */
    uint64_t *origin;   /* raw less progress */
    uint64_t *progress; /* what was counted while running, since open and across forks */
    uint64_t *mark;     /* progress at the last difference */

    struct th_shortcut shortcuts[];
};

/* tallyho_counters_open(), for the calling thread or a task. The set is still the caller's to use.
 */
FOR_PAPI int th_counters_open_on(tallyho_counters **counters, const char *events,
                                 const struct th_target *target,
                                 const tallyho_counters_options *options);

/* Whether the calling thread opened the set, which may be NULL. */
FOR_PAPI bool th_counters_are_ours(const tallyho_counters *counters);

/* Has the set keep the heap's high in a mark up to date, until the mark is removed or the set is
 * closed. The mark starts zeroed but for its words, and can be removed twice. */
void th_counters_mark_add(tallyho_counters *counters, struct th_counters_mark *mark);
void th_counters_mark_remove(struct th_counters_mark *mark);

/* Brings `progress` up to date. Fails on any thread but the owner's. */
int th_counters_update(tallyho_counters *counters);
