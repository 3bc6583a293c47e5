/* A thread's open regions, and its log of calls. */
#pragma once

#include "count/sources/meter.h"
#include "regions/store.h"

/* ---- The log of calls ----
 * Writing a thread's log of calls. It keeps the first calls and counts the rest, so every call in
 * it has the calls around it there too. */

/* What only the thread itself needs. Set `limit`, and zero the rest. */
struct th_call_writer {
    uint32_t limit;             /* 0 when it keeps no log */
    uint32_t begun;             /* calls in the log */
    uint64_t room;              /* for marks, in all blocks */
    struct th_mark_block *last; /* it may be ahead of `current` */
    struct th_mark_block *current;
};

/* ---- Open regions ----
 * A thread's stack of open regions, and what a probe does to it. */

struct th_frame {
    struct th_record *record;
    uint64_t start_ticks;
    uint32_t id;
    /* How far below is the nearest frame that is its region's outermost call. Following these
     * visits each open region once, however deep the recursion. */
    uint32_t to_outermost;
};

#define NEVER_QUICK UINT64_MAX

struct th_thread {
    /* Probes take the quick path while this equals th_cleared_at. It is NEVER_QUICK on a thread
     * that has events to read, calls to log, or no time-stamp counter. */
    uint64_t quick_since;
    struct th_frame *top; /* the lowest frame stands for the time outside any region */
    struct th_frame *last_frame;
    struct th_record **records; /* by id */
    size_t record_room;
    struct th_thread_log log;

    struct th_meter *meter; /* NULL when it only times */
    uint64_t *words;        /* room for a reading */
    struct th_call_writer writer;
    struct th_record *outside;
    struct th_record **records_end; /* of the log's list */
    struct th_pages frame_pages, record_pages;
    struct th_thread *next_spare;
};

/* The ticks at the last tallyho_regions_clear(), or 0. */
extern uint64_t th_cleared_at __attribute__((visibility("hidden")));

/* Guards the store, the names and the list of threads. No probe takes it once warm. */
void th_regions_lock(void);
void th_regions_unlock(void);

/* There must be room for the frame. */
ALWAYS_INLINE void th_thread_push(struct th_thread *thread, struct th_record *record, uint32_t id,
                                  uint64_t now) {
    struct th_frame *below = thread->top, *frame = below + 1;
    struct th_record *parent = below->record;
    uint32_t depth = record->depth;
    *frame = (struct th_frame){record, now, id, 0};
    thread->top = frame;
    STORE(thread->log.last_ticks, now);
    STORE(parent->exclusive, TALLY_CLOSED(parent->exclusive, now));
    STORE(record->exclusive, TALLY_OPENED(record->exclusive, now));
    STORE(record->depth, depth + 1);
    if (UNLIKELY(depth > 0)) {
        frame->to_outermost = below->to_outermost + 1;
        return;
    }
    STORE(record->inclusive, TALLY_OPENED(record->inclusive, now));
    if (UNLIKELY(record->parent != parent))
        STORE(record->has_other_parents, true);
}

/* Moves its listed calls to its histogram. Returns 0, for the probe to return. */
int th_record_empty_list(struct th_record *record);

ALWAYS_INLINE int th_thread_pop(struct th_thread *thread, uint64_t now) {
    struct th_frame *frame = thread->top;
    struct th_record *record = frame->record, *parent = frame[-1].record;
    uint64_t ticks = now - frame->start_ticks;
    uint32_t depth = record->depth - 1;
    thread->top = frame - 1;
    STORE(thread->log.last_ticks, now);
    STORE(record->exclusive, TALLY_CLOSED(record->exclusive, now));
    STORE(parent->exclusive, TALLY_OPENED(parent->exclusive, now));
    if (LIKELY(depth == 0))
        STORE(record->inclusive, TALLY_CLOSED(record->inclusive, now));
    STORE(record->depth, depth);
    /* Nothing here branches on the time, so that the probes of a program run the same instructions
     * each time. Two cores' counters may be a few ticks apart. */
    ticks &= ~(uint64_t)((int64_t)ticks >> 63);
    uint64_t shortest = record->shortest, longest = record->longest;
    STORE(record->shortest, MIN(shortest, ticks));
    STORE(record->longest, MAX(longest, ticks));
    uint64_t call = record->finished;
    STORE(record->listed_buckets[call % LISTED_CALLS], (uint16_t)th_bucket_of(ticks));
    PUBLISH(record->finished, call + 1);
    return UNLIKELY((call + 1) % LISTED_CALLS == 0) ? th_record_empty_list(record) : 0;
}

/* Gives a new thread, or one whose figures a new thread takes over, an empty stack. */
bool th_thread_prepare(struct th_thread *thread);

/* The thread's record of a region, made if need be. NULL without memory. */
struct th_record *th_thread_record(struct th_thread *thread, uint32_t id, const char *name);

/* Carries out a clearing that another thread has asked for. */
void th_thread_catch_up(struct th_thread *thread);

/* Brings the counts of its open regions up to now. */
void th_thread_read_events(struct th_thread *thread);

/* The whole of a probe, events included. Only the first can fail, for want of memory. */
bool th_thread_begin(struct th_thread *thread, struct th_record *record, uint32_t id);
void th_thread_end(struct th_thread *thread);

/* Ends the innermost region, which the program has failed to. */
void th_thread_cut_short(struct th_thread *thread);

ALWAYS_INLINE void th_work_add(struct th_work_sum *amount, struct th_work work) {
    ADD(amount->flops, work.flops);
    ADD(amount->bytes, work.bytes);
    if (work.is_single)
        ADD(amount->single_flops, work.flops);
}

ALWAYS_INLINE void th_declared_add(struct th_declared *total, struct th_work work) {
    th_work_add(&total->all, work);
    if (UNLIKELY(work.bytes > total->largest_bytes))
        STORE(total->largest_bytes, work.bytes);
    if (LIKELY(work.threads <= 1))
        return;
    th_work_add(&total->parallel, work);
    ADD(total->per_thread, (work.flops + work.bytes) / work.threads);
    if (work.threads > total->most_threads)
        STORE(total->most_threads, work.threads);
}

/* A region must be open. */
ALWAYS_INLINE void th_thread_declare(struct th_thread *thread, struct th_work work) {
    th_declared_add(&thread->top->record->declared_exclusive, work);
    for (struct th_frame *frame = thread->top; frame->id; frame--) {
        frame -= frame->to_outermost;
        th_declared_add(&frame->record->declared_inclusive, work);
    }
}

static inline size_t th_thread_depth(const struct th_thread *thread) {
    return (size_t)(thread->top - (struct th_frame *)thread->frame_pages.start);
}
