/* When a modelled core gets its data and code: its caches, TLBs, prefetcher and misses in flight.
 */
#pragma once

#include "designs.h"
#include "models/event_buffer.h"
#include "models/sets.h"
#include "models/sharing.h"

/* Where a line comes from. All but the first are in the order of their lanes. */
enum source { FROM_L1, FROM_L2, FROM_LLC, FROM_MEMORY, FROM_RIVAL, SOURCES };

enum { MOST_MISSES = 64, MOST_WALKS = 8, ARRIVALS = 512, STREAMS = 64, STRIDES = 64, CLAIMS = 64 };
enum { RECENT_LINES = 4096, RECENT_PAGES = 256, CONTENTIONS = 8 };

struct memory {
    const struct tr_design *design;
    struct commons *commons;
    uint32_t thread;
    bool knows_first_uses; /* it has seen the process from its start */
    moment latencies[SOURCES], line_times[SOURCES], walk_latency;
    struct sets l1d, l1i, l2, llc, first_tlb, tlb, decoded, targets, near_targets;
    size_t set_bytes;
    uint64_t instructions, walk_count, l2_misses, outer_misses;
    uint64_t forgets_at; /* the misses of level 2 at which nothing is recent any more */

    struct memory_times {
        moment channels[SOURCES]; /* when each has sent all that it was asked for */
        moment misses[MOST_MISSES], walks[MOST_WALKS];
        uint32_t next_miss, next_walk;
        struct arrival {
            uint64_t line;
            moment at; /* its lane is where it comes from */
        } arrivals[ARRIVALS];
        struct claim { /* on a line that another thread keeps writing */
            uint64_t line, until_instruction;
            moment until;
        } claims[CLAIMS];
    } times;

    struct stream {
        uint64_t line;
        int32_t run; /* of misses near each other; negative if they go down */
    } streams[STREAMS];
    struct stride {
        uint64_t line, step;
    } strides[STRIDES];

    size_t contention_count; /* the caller clears this */
    struct contention contentions[CONTENTIONS];

    /* What memory_pass() has lately seen. */
    uint32_t recent_lines[RECENT_LINES], recent_pages[RECENT_PAGES];
};

/* It must be zero. False without memory. */
bool memory_open(struct memory *memory, const struct tr_design *design,
                 const struct tr_geometry *geometry);
void memory_close(struct memory *memory);

struct request {
    uint64_t address, pc;
    bool is_write, is_hint, bypasses_caches;
    moment ready;     /* its address */
    moment now;       /* of the instruction's dispatch */
    moment committed; /* the stores before it */
};

/* When a line can be read at level 1, and how much of the wait was for its translation. */
struct answer {
    moment at, translation;
};

struct answer memory_access(struct memory *memory, const struct request *request,
                            struct payer payer);

/* The same, for the caches and the TLBs alone. */
void memory_warm(struct memory *memory, uint64_t address, bool is_write);

/* Brings a line of code to level 1, and returns how long that takes. */
moment memory_fetch(struct memory *memory, uint64_t pc);

/* Adds the time that a string instruction takes over these bytes to `times`, by source. Returns the
 * bytes that go to or from memory. */
uint64_t memory_sweep(struct memory *memory, struct tr_range range, bool is_write,
                      moment times[SOURCES]);

/* --- Between windows -------------------------------------------------------------------------- */

/* The outer caches and the TLB take too long to warm, so they see all of the program. A small
 * filter stands in for level 1. */

INLINE bool memory_is_recent(struct memory *memory, uint64_t entry) {
    uint32_t line = (uint32_t)entry / TR_LINE_BYTES;
    uint32_t *recent = &memory->recent_lines[line % RECENT_LINES];
    if (__builtin_expect(*recent == line, true))
        return true;
    *recent = line;
    return false;
}

/* Takes entries of the event buffer that are not recent. It passes over those of blocks. */
void memory_pass(struct memory *memory, const uint64_t *entries, size_t count);
void memory_refresh(struct memory *memory);
void memory_pass_code(struct memory *memory, uint64_t pc);

void memory_evict(struct memory *memory, uint64_t address);
void memory_flush(struct memory *memory);
void memory_pollute(struct memory *memory, uint64_t bytes);
