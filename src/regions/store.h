/* The store of regions: its memory, its records, and sharing it with `tallyho stat`. */
#pragma once

#include "base/common.h"
#include "count/sources/layout.h"
#include "machine/processes.h"

#include <sys/types.h>
#include <tallyho.h>

/* ---- Memory ----
 * Memory straight from the kernel. Probes avoid malloc(), which may be what they are measuring. */

/* An array that can grow, and may move when it does. Start it at zero. */
struct th_pages {
    void *start;
    size_t bytes;
};

/* New space is zeroed. */
bool th_pages_reserve(struct th_pages *pages, size_t bytes);
void th_pages_free(struct th_pages *pages);

/* Memory that is handed out piece by piece, and never given back. Start it at zero. */
struct th_region_arena {
    char *next, *end;
    size_t chunk_bytes; /* of the last chunk */
};

/* NULL when the arena needs a new chunk. `alignment` is a power of two. */
void *th_region_arena_take(struct th_region_arena *arena, size_t bytes, size_t alignment);

enum { CHUNK_UNIT = 1 << 20 };

/* Gives the arena a chunk of the process's own memory, with room for `bytes`. */
bool th_region_arena_grow(struct th_region_arena *arena, size_t bytes);

/* ---- Histograms ----
 * Call durations, in buckets: one for each tick count below 32, and then 16 for each doubling. The
 * middle of a bucket is thus within 1/32 of anything in it. */

enum { BUCKET_BITS = 4, BUCKETS_PER_OCTAVE = 1 << BUCKET_BITS, BUCKET_COUNT = 61 << BUCKET_BITS };

/* A region lists the buckets of its latest calls, and moves them to its histogram each time that
 * the list is full. So most regions of a large program need none, and a probe seldom touches one.
 */
enum { LISTED_CALLS = 32 };

/* Only the range of buckets that a region has needed. */
struct th_histogram {
    uint32_t low, span;
    uint64_t buckets[];
};

ALWAYS_INLINE unsigned th_bucket_of(uint64_t ticks) {
    unsigned shift = (63 ^ (unsigned)__builtin_clzll(ticks | BUCKETS_PER_OCTAVE)) - BUCKET_BITS;
    return (shift << BUCKET_BITS) + (unsigned)(ticks >> shift);
}

/* The fewest ticks that fall in it. */
static inline uint64_t th_bucket_start(unsigned bucket) {
    unsigned shift = bucket < BUCKETS_PER_OCTAVE ? 0 : (bucket >> BUCKET_BITS) - 1;
    return (uint64_t)(bucket - (shift << BUCKET_BITS)) << shift;
}

static inline uint64_t th_bucket_middle(unsigned bucket) {
    uint64_t start = th_bucket_start(bucket);
    return start + (th_bucket_start(bucket + 1) - start - 1) / 2;
}

/* ---- The limit on logged calls ----
 * How many calls each thread logs for the timeline. */

/* The most is also that for all of a result's threads together. It keeps the result, the memory to
 * read it and the exported trace to a few hundred MB. */
enum { USUAL_CALL_LIMIT = 100000, MOST_LOGGED_CALLS = 2000000 };

/* Reads "5000", "100,000", "100k", "1.5M", "on" or "off". `what` names the setting in the error. */
int th_call_limit_parse(const char *what, const char *text, uint32_t *limit);

/* ---- The shared store ----
 * The shared store: memory that `tallyho stat` shares with the programs below it, so that their
 * regions outlive them. It is a sparse memory file: a header, and then chunks that each belong to
 * one process. */

#define SHARED_STORE_NAME "tallyho-regions"

/* Why a program that found the shared store could not use it. */
enum { REFUSED_VERSION = 1, REFUSED_CLOCK = 2 };

/* A `call_limit` that leaves it to each program's TALLYHO_TRACE. */
#define PROGRAMS_OWN_LIMIT UINT32_MAX

/* The first two words are the same in every release. */
struct th_shared_header {
    uint32_t store_version;
    uint32_t refusals;
    uint32_t has_system_clock;
    uint32_t call_limit;   /* of each thread's log of calls */
    uint64_t used_bytes;   /* chunks are taken from here on, in multiples of CHUNK_UNIT */
    uint32_t is_closed;    /* the host has taken its last look */
    uint32_t translate;    /* a tallyho_translate */
    char cache_model[160]; /* or "" */
    char events[32000];
};

/* At the start of each chunk. A process's first chunk goes on with its struct th_process_log. */
struct th_chunk_header {
    _Alignas(64) uint64_t bytes;
    uint64_t address;      /* in its process, whose pointers the chunk holds */
    uint64_t first_offset; /* of that process's first chunk */
};

/* ---- The store ----
 * Where a process keeps its regions' figures.
 *
 * Each thread writes only its own records, without locks, and a reader may look at any moment:
 * another thread, or `tallyho stat` after the process was killed in the middle of a probe. So the
 * lists only grow, and every figure is one word that makes sense by itself.
 *
 * `tallyho stat` may be of another release than the program's library. Any change to these structs,
 * to struct th_layout or to the histogram's buckets needs a new STORE_VERSION. */

enum { STORE_VERSION = 8, CACHE_LINE = 64 };

/* A running total, which is negative while it is open. Opening takes away the reading and closing
 * adds the later one, so the word needs no second word to say when it was opened. */
typedef uint64_t th_tally;

#define TALLY_OPENED(tally, now) ((tally) + ~(uint64_t)(now))
#define TALLY_CLOSED(tally, now) ((tally) - ~(uint64_t)(now))

/* Added to a reading of events. A tally must stay below the reading that opens it, and a thread
 * that adds to an ended one's tallies has readings that start again from 0. */
#define READING_BIAS (UINT64_C(1) << 62)

static inline bool th_tally_is_open(th_tally tally) {
    return (int64_t)tally < 0;
}

/* One declaration. */
struct th_work {
    uint64_t flops, bytes;
    bool is_single;
    unsigned threads; /* 0 means 1 */
};

struct th_work_sum {
    uint64_t flops, bytes;
    uint64_t single_flops; /* a part of `flops` */
};

/* A sum of declarations. It has only integers, since a probe must not add to counted flops. */
struct th_declared {
    struct th_work_sum all;
    uint64_t largest_bytes;      /* in one declaration */
    struct th_work_sum parallel; /* the part of `all` that several threads shared */
    uint64_t per_thread; /* that part's flops and bytes, each call's divided by its threads */
    uint64_t most_threads;
};

/* One region on one thread. A probe that only times touches just its first two cache lines. */
struct th_record {
    th_tally inclusive; /* ticks; open while the region is, however deep it recurses */
    th_tally exclusive; /* open while it is the innermost */
    uint64_t shortest, longest;
    const struct th_record *parent;
    uint64_t finished; /* calls: those that the histogram lacks are the last to be listed */
    uint32_t depth;    /* open calls */
    uint8_t has_other_parents;
    _Alignas(CACHE_LINE) uint16_t listed_buckets[LISTED_CALLS]; /* a ring, by the call's number */

    struct th_record *next;
    const char *name;
    uint32_t name_length;
    uint32_t stray_ends;      /* ends that came while it was not open */
    uint32_t cut_short;       /* calls that were ended for it */
    uint32_t earlier_threads; /* that made calls and ended, before this one took over */
    uint64_t earlier_calls;   /* that those finished */
    struct th_histogram *histogram;
    struct th_declared declared_inclusive, declared_exclusive;
    th_tally words[]; /* the layout's words: all inclusive, then all exclusive */
};

_Static_assert(offsetof(struct th_record, next) == 2 * CACHE_LINE, "a probe touches two lines");

/* The begin of a call, or the end of the innermost one that is open. */
struct th_mark {
    const struct th_record *record; /* NULL for an end */
    uint64_t ticks;
};

enum { MARKS_PER_BLOCK = 1023 };

struct th_mark_block {
    struct th_mark_block *next;
    struct th_mark marks[MARKS_PER_BLOCK];
};

/* A thread's calls in order, for the timeline. Marks are only added, until it is cleared. */
struct th_call_log {
    struct th_mark_block *blocks;
    uint64_t mark_count;
    uint64_t dropped, dropped_open; /* calls that did not fit, and those of them still open */
    uint32_t clearings;
    uint32_t later_threads; /* that took over from an ended one, and went on with its log */
};

struct th_thread_log {
    uint64_t last_ticks; /* at its last probe */
    uint64_t cleared_at; /* the last clearing that it has carried out */
    struct th_thread_log *next;
    struct th_record *records;
    const struct th_layout *layout; /* NULL when it only times */
    uint64_t *last_words;
    uint32_t tid;
    uint32_t has_lost_counts;
    char name[16];
    char failure[NOTE_SIZE]; /* why it has lost them */
    struct th_call_log calls;
};

struct th_process_log {
    uint32_t pid;
    uint32_t is_translated;  /* some or all of it */
    uint32_t has_lost_calls; /* for want of memory */
    uint32_t call_limit;     /* of each thread's log of calls; 0 if they keep none */
    uint64_t cleared_at, ended_at;
    struct th_thread_log *threads;
    /* A calibration run, to find the probes' cost. Its first record holds PROBES_PER_BATCH calls of
     * its second, which is empty. */
    struct th_thread_log *calibration;
    char warning[NOTE_SIZE];
    char program[64];
};

enum { PROBES_PER_BATCH = 32 };

/* The calls below are for the process itself, one thread at a time. */

/* Starts a new store: in the memory of the `tallyho stat` above this process if there is one, and
 * else in its own. Any earlier store, as after fork, is left untouched. NULL without memory. */
struct th_process_log *th_store_open(void);

/* Zeroed and aligned to a cache line; never freed. NULL without memory. */
void *th_store_allocate(size_t bytes);

/* Marks the store as incomplete, for want of memory. Any thread may call it at any time. */
void th_store_note_lost_call(void);

/* Whether a `tallyho stat` will report everything in the store. Any thread may ask at any time. */
bool th_store_is_watched(void);

/* What it was told about translating and modelling. */
tallyho_counters_options th_store_options(void);

/* The events that it asks for, or "". */
const char *th_store_wanted_events(void);
