/* From the words that sources read to counts and native time. */
#pragma once

#include "count/events/count.h"
#include "events.h"

/* ---- Layouts ----
 * Sources are read into an array of 64-bit words that only grow. Words can be subtracted and added
 * without knowing what they mean; a layout then turns such a difference into counts.
 *
 * A layout holds no pointers, so that another process can use a copy of it. */

enum { MAX_TERMS = 24, NOTE_SIZE = 400, NO_WORD = UINT16_MAX };

/* Hardware that can be shared has two words of time, in ns: counting, and waiting for a turn. */
enum { TIME_RUNNING, TIME_MISSED, TIME_WORDS };

struct th_term {
    uint16_t word;
    uint16_t times; /* the first of its words of time, or NO_WORD */
    int32_t weight;
};

/* The time that an event measures, if it does. */
enum th_span { SPAN_NONE, SPAN_WALL, SPAN_CPU, SPAN_USER, SPAN_KERNEL };

/* One event: the weighted sum of its terms. Estimated cycles come from the layout's timing. */
struct th_formula {
    char name[EVENT_NAME_SIZE];
    char note[NOTE_SIZE];
    uint8_t origin, unit;
    uint8_t is_pooled;       /* the terms are on different kinds of core, and count by turns */
    uint8_t zero_note_bytes; /* so much of the note's start matters only beside a count of 0 */
    uint8_t span;
    uint8_t is_faults; /* of a kind that the translator takes too */
    uint32_t term_count;
    double per_ns; /* how many it counts in a nanosecond of its span */
    struct th_term terms[MAX_TERMS];
};

/* The words of what translation has cost a thread or a command, all in ns. */
enum th_cost {
    COST_COUNTING,   /* the most that the updates of counters can have added */
    COST_ADDED_CODE, /* the likely time of all other added code */
    COST_LOOPS,      /* the least in which the tightest loop can have updated its counter */
    COST_ENGINE,     /* measured, in the engine and its models */
    COST_STALLED,    /* the rest of long visits to the engine, which may have been off the CPU */
    COST_STARTS,     /* the kernel's likely time for putting the engine into processes */
    COST_WORDS
};

/* The words that tell what the program took by itself. Each may be NO_WORD. */
struct th_timing {
    uint16_t cpu;          /* exact */
    uint16_t user, system; /* as the kernel samples them, so only their ratio is of use */
    uint16_t reading;      /* the part of `cpu` that went on reading those three */
    uint16_t costs;        /* the first of COST_WORDS */
    uint16_t is_command;
    uint32_t tick_ns; /* the period of the kernel's sampling */
};

/* The words that split translated flops by precision, which chooses a region's peak. */
enum { FLOPS_HALF, FLOPS_SINGLE, FLOPS_DOUBLE, PRECISION_WORDS };

/* The words of a reading that tell of live heap bytes: the most since the reading before, and those
 * now. Both start at 0, and are signed. In a difference, the first is how far they have risen. */
enum { HEAP_HIGH, HEAP_LEVEL, HEAP_WORDS };

struct th_layout {
    uint32_t event_count, word_count;
    uint32_t level_word; /* the one that is a peak and not a total, or NO_WORD */
    uint32_t heap;       /* the first of HEAP_WORDS, or NO_WORD */
    uint32_t precisions; /* the first of PRECISION_WORDS, or NO_WORD */
    uint32_t is_under_translation;
    struct th_timing timing;
    struct tr_geometry geometry; /* of the cache model, or zero */
    struct th_formula formulas[];
};

/* Its source has given up on the whole, and its terms count a part. */
static inline bool th_formula_is_partial(const struct th_formula *formula) {
    return formula->origin == ORIGIN_UNAVAILABLE && formula->term_count > 0;
}

size_t th_layout_size(size_t event_count);

/* Whether a layout from another process is safe to evaluate. */
bool th_layout_is_sound(const struct th_layout *layout);

/* difference = later - earlier, except that a peak is the later one. The heap's rise is right only
 * if no reading came between the two. The arrays may be the same. */
static inline void th_words_subtract(const struct th_layout *layout, uint64_t *difference,
                                     const uint64_t *later, const uint64_t *earlier) {
    size_t count = layout->word_count, level = layout->level_word, high = layout->heap;
    for (size_t i = 0; i < count; i++)
        difference[i] = i == level ? later[i] : later[i] - earlier[i + (i == high)];
}

/* Whether a word of a difference is a peak, which does not add up. */
static inline bool th_word_is_peak(const struct th_layout *layout, size_t word) {
    return word == layout->level_word || word == layout->heap;
}

/* The same as th_words_subtract(), from a reading whose HEAP_HIGH has been kept up to date. */
static inline void th_words_since(const struct th_layout *layout, uint64_t *difference,
                                  const uint64_t *now, const uint64_t *mark) {
    size_t heap = layout->heap;
    uint64_t rise = heap == NO_WORD ? 0 : mark[heap + HEAP_HIGH] - mark[heap + HEAP_LEVEL];
    th_words_subtract(layout, difference, now, mark);
    if (heap != NO_WORD)
        difference[heap + HEAP_HIGH] = rise;
}

/* The count of event number `index` in a difference of words. Its strings are the layout's. */
struct th_count th_layout_count(const struct th_layout *layout, size_t index,
                                const uint64_t *difference);

/* All of them. */
void th_layout_counts(const struct th_layout *layout, const uint64_t *difference,
                      struct th_count *counts);

/* Their values, with TALLYHO_UNAVAILABLE for those that have none. */
void th_layout_values(const struct th_layout *layout, const uint64_t *difference, uint64_t *values);

/* ---- Native time ----
 * The time that a program would take by itself: in user mode, and without translation. */

/* For a count of `span`, at `per_ns`, over a difference of words. Estimated cycles get their value.
 * Cycles lose tallyho's own cost, and a plain time only has it stated. Both get their doubt. */
void th_native_time_apply(const struct th_timing *timing, const uint64_t *difference,
                          enum th_span span, double per_ns, struct th_count *count);
