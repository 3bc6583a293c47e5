/* The quick paths have no assertions, so they cost the same in every build. None here is about a
 * time or a count, which can run backwards by a little. */
#include "regions/thread.h"

#include "base/uncounted.h"
#include "machine/clock.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

/* ---- The log of calls ---- */

static void *regions_allocate(size_t bytes);

static bool add_block(struct th_call_writer *writer, struct th_call_log *log) {
    struct th_mark_block *block = regions_allocate(sizeof *block);
    if (!block)
        return false;
    PUBLISH(*(writer->last ? &writer->last->next : &log->blocks), block);
    writer->last = block;
    writer->room += MARKS_PER_BLOCK;
    return true;
}

/* Whether another call can be logged, with its end and those of all the open calls. This may take
 * memory, so it comes before the call's first reading.
 * After one call is dropped all are, even if memory turns up, so that the log has no holes. */
static bool call_log_reserve(struct th_call_writer *writer, struct th_call_log *log) {
    if (log->dropped > 0 || writer->begun >= writer->limit)
        return false;
    return 2 * (writer->begun + UINT64_C(1)) <= writer->room || add_block(writer, log);
}

/* Whoever sees a mark that replaced an older one must also see that the log was cleared. */
static void add_mark(struct th_call_writer *writer, struct th_call_log *log,
                     const struct th_record *record, uint64_t ticks) {
    assert(log->mark_count < writer->room && log->dropped_open == 0);
    size_t index = log->mark_count % MARKS_PER_BLOCK;
    if (index == 0)
        writer->current = log->mark_count ? writer->current->next : log->blocks;
    PUBLISH(writer->current->marks[index].record, record);
    PUBLISH(writer->current->marks[index].ticks, ticks);
    PUBLISH(log->mark_count, log->mark_count + 1);
}

/* `has_room` is the answer of call_log_reserve(). */
static void call_log_begin(struct th_call_writer *writer, struct th_call_log *log, bool has_room,
                           const struct th_record *record, uint64_t ticks) {
    if (has_room) {
        assert(log->dropped == 0 && writer->begun < writer->limit);
        writer->begun++;
        add_mark(writer, log, record, ticks);
    } else {
        ADD(log->dropped, 1);
        ADD(log->dropped_open, 1);
    }
}

static void call_log_end(struct th_call_writer *writer, struct th_call_log *log, uint64_t ticks) {
    assert(log->dropped_open <= log->dropped);
    if (log->dropped_open > 0)
        STORE(log->dropped_open, log->dropped_open - 1);
    else
        add_mark(writer, log, NULL, ticks);
}

/* Empties the log, and keeps its memory. The caller then begins the open calls again. */
static void call_log_clear(struct th_call_writer *writer, struct th_call_log *log) {
    writer->begun = 0;
    STORE(log->mark_count, 0);
    STORE(log->dropped, 0);
    STORE(log->dropped_open, 0);
    PUBLISH(log->clearings, log->clearings + 1);
}

/* ---- Open regions ---- */

uint64_t th_cleared_at;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void th_regions_lock(void) {
    pthread_mutex_lock(&lock);
}

UNCOUNTED void th_regions_unlock(void) {
    pthread_mutex_unlock(&lock);
}

/* th_store_allocate() under that lock. */
static void *regions_allocate(size_t bytes) {
    th_regions_lock();
    void *piece = th_store_allocate(bytes);
    th_regions_unlock();
    return piece;
}

static size_t word_count(const struct th_thread *thread) {
    return thread->log.layout ? thread->log.layout->word_count : 0;
}

/* Makes room for the buckets from `least` to `most`, if there is memory. It leaves spare buckets on
 * the side that grows, more each time, so that all the outgrown histograms together are no larger
 * than the last. */
static COLD void widen(struct th_record *record, int least, int most) {
    const struct th_histogram *old = record->histogram;
    int low = old ? (int)old->low : 0, high = old ? low + (int)old->span : 0;
    int spare = MAX((high - low) / 2, BUCKETS_PER_OCTAVE);
    if (!old || least < low)
        low = MAX(least - spare, 0);
    if (most >= high)
        high = MIN(most + spare, BUCKET_COUNT);
    assert(low <= least && most < high);
    int saved_errno = errno;
    struct th_histogram *wider =
        regions_allocate(sizeof *wider + (size_t)(high - low) * sizeof wider->buckets[0]);
    errno = saved_errno;
    if (!wider)
        return;
    *wider = (struct th_histogram){(uint32_t)low, (uint32_t)(high - low)};
    if (old)
        memcpy(&wider->buckets[old->low - low], old->buckets, old->span * sizeof old->buckets[0]);
    PUBLISH(record->histogram, wider);
}

static bool has_buckets(const struct th_histogram *histogram, unsigned least, unsigned most) {
    return histogram && least >= histogram->low && most < histogram->low + histogram->span;
}

int th_record_empty_list(struct th_record *record) {
    const uint16_t *listed = record->listed_buckets;
    int16_t least = BUCKET_COUNT, most = 0; /* signed, as SSE2 compares only those */
    for (size_t i = 0; i < LISTED_CALLS; i++) {
        least = MIN(least, (int16_t)listed[i]);
        most = MAX(most, (int16_t)listed[i]);
    }
    if (!has_buckets(record->histogram, least, most))
        widen(record, least, most);
    struct th_histogram *histogram = record->histogram;
    if (!has_buckets(histogram, least, most)) {
        th_store_note_lost_call();
        return 0;
    }
    size_t low = histogram->low;
#pragma GCC unroll 32
    for (size_t i = 0; i < LISTED_CALLS; i++)
        ADD(histogram->buckets[listed[i] - low], 1);
    return 0;
}

static struct th_record *new_record(const struct th_thread *thread, const char *name) {
    size_t length = strlen(name), words = 2 * word_count(thread);
    size_t name_offset = offsetof(struct th_record, words) + words * sizeof(th_tally);
    struct th_record *record = regions_allocate(MAX(sizeof *record, name_offset + length + 1));
    if (!record)
        return NULL;
    record->shortest = UINT64_MAX;
    record->name = memcpy((char *)record + name_offset, name, length + 1);
    record->name_length = (uint32_t)length;
    return record;
}

static bool reserve_frames(struct th_thread *thread, size_t depth, size_t room) {
    assert(depth < room);
    if (!th_pages_reserve(&thread->frame_pages, room * sizeof(struct th_frame)))
        return false;
    struct th_frame *frames = thread->frame_pages.start;
    thread->top = frames + depth;
    thread->last_frame = frames + thread->frame_pages.bytes / sizeof *frames - 1;
    return true;
}

static void take_over(struct th_record *record) {
    assert(record->depth == 0);
    if (record->earlier_calls == record->finished)
        return;
    STORE(record->earlier_calls, record->finished);
    ADD(record->earlier_threads, 1);
}

bool th_thread_prepare(struct th_thread *thread) {
    thread->outside = thread->outside ?: new_record(thread, "");
    if (!thread->outside || !reserve_frames(thread, 0, 1))
        return false;
    thread->top->record = thread->outside;
    thread->quick_since = NEVER_QUICK;
    th_thread_catch_up(thread);
    for (struct th_record *record = thread->log.records; record; record = record->next)
        take_over(record);
    return true;
}

struct th_record *th_thread_record(struct th_thread *thread, uint32_t id, const char *name) {
    assert(id > 0); /* which stands for the time outside any region */
    if (id < thread->record_room && thread->records[id])
        return thread->records[id];
    if (!th_pages_reserve(&thread->record_pages, (id + (size_t)1) * sizeof(void *)))
        return NULL;
    thread->records = thread->record_pages.start;
    thread->record_room = thread->record_pages.bytes / sizeof(void *);
    struct th_record *record = thread->records[id] = new_record(thread, name);
    if (record) {
        record->parent = thread->top->record;
        assert(!*thread->records_end);
        PUBLISH(*thread->records_end, record);
        thread->records_end = &record->next;
    }
    return record;
}

/* A record's HEAP_LEVEL is that at the start of its outermost call, and its HEAP_HIGH the furthest
 * that any call has risen above that. `words` are those of one side. */
static void note_rise(th_tally *words, uint64_t high) {
    if (high > words[HEAP_LEVEL] + words[HEAP_HIGH])
        PUBLISH(words[HEAP_HIGH], high - words[HEAP_LEVEL]);
}

static void note_rises(struct th_thread *thread, size_t heap) {
    uint64_t high = thread->words[heap + HEAP_HIGH];
    note_rise(thread->top->record->words + word_count(thread) + heap, high);
    for (struct th_frame *frame = thread->top; frame->id; frame--) {
        frame -= frame->to_outermost;
        note_rise(frame->record->words + heap, high);
    }
}

void th_thread_read_events(struct th_thread *thread) {
    struct th_thread_log *log = &thread->log;
    size_t words = word_count(thread);
    if (words == 0 || log->has_lost_counts)
        return;
    assert(thread->meter && thread->quick_since == NEVER_QUICK);
    if (th_meter_read(thread->meter, thread->words) < 0) {
        snprintf(log->failure, sizeof log->failure, "%s", tallyho_error());
        PUBLISH(log->has_lost_counts, true);
    }
    for (size_t i = 0; i < words; i++)
        STORE(log->last_words[i], thread->words[i]);
    if (log->layout->heap != NO_WORD)
        note_rises(thread, log->layout->heap);
}

enum side { INCLUSIVE, EXCLUSIVE };

/* Opens or closes one side of a record's events at the last reading. A peak is just kept. */
static void turn_events(struct th_thread *thread, struct th_record *record, enum side side,
                        bool opens) {
    size_t words = word_count(thread);
    th_tally *tallies = record->words + side * words;
    for (size_t i = 0; i < words; i++) {
        uint64_t now = thread->words[i] + READING_BIAS;
        size_t heap_word = i - thread->log.layout->heap;
        if (heap_word == HEAP_LEVEL && side == INCLUSIVE && opens) {
            PUBLISH(tallies[i], thread->words[i]);
            PUBLISH(tallies[words + i], thread->words[i]);
        }
        if (i == thread->log.layout->level_word)
            PUBLISH(tallies[i], thread->words[i]);
        else if (heap_word >= HEAP_WORDS)
            PUBLISH(tallies[i],
                    opens ? TALLY_OPENED(tallies[i], now) : TALLY_CLOSED(tallies[i], now));
    }
}

static void clear_work(struct th_work_sum *amount) {
    STORE(amount->flops, 0);
    STORE(amount->bytes, 0);
    STORE(amount->single_flops, 0);
}

static void clear_declared(struct th_declared *declared) {
    clear_work(&declared->all);
    clear_work(&declared->parallel);
    STORE(declared->largest_bytes, 0);
    STORE(declared->per_thread, 0);
    STORE(declared->most_threads, 0);
}

static void clear_record(struct th_thread *thread, struct th_record *record, uint64_t when) {
    bool is_open = record->depth > 0, is_innermost = record == thread->top->record;
    STORE(record->inclusive, is_open ? TALLY_OPENED(0, when) : 0);
    STORE(record->exclusive, is_innermost ? TALLY_OPENED(0, when) : 0);
    STORE(record->shortest, UINT64_MAX);
    STORE(record->longest, 0);
    STORE(record->finished, 0);
    STORE(record->earlier_calls, 0);
    STORE(record->stray_ends, 0);
    STORE(record->cut_short, 0);
    STORE(record->earlier_threads, 0);
    clear_declared(&record->declared_inclusive);
    clear_declared(&record->declared_exclusive);
    for (size_t i = 0; record->histogram && i < record->histogram->span; i++)
        STORE(record->histogram->buckets[i], 0);
    for (size_t i = 0; i < 2 * word_count(thread); i++)
        STORE(record->words[i], 0);
    if (is_open)
        turn_events(thread, record, INCLUSIVE, true);
    if (is_innermost)
        turn_events(thread, record, EXCLUSIVE, true);
}

static void restart_call_log(struct th_thread *thread, uint64_t when) {
    struct th_call_writer *writer = &thread->writer;
    struct th_call_log *log = &thread->log.calls;
    call_log_clear(writer, log);
    for (struct th_frame *frame = thread->frame_pages.start; frame++ < thread->top;)
        call_log_begin(writer, log, call_log_reserve(writer, log), frame->record, when);
}

static bool only_times(const struct th_thread *thread) {
    return word_count(thread) == 0 && !thread->writer.limit;
}

void th_thread_catch_up(struct th_thread *thread) {
    uint64_t when = LOAD(th_cleared_at);
    if (thread->log.cleared_at != when) {
        th_thread_read_events(thread);
        for (struct th_record *record = thread->log.records; record; record = record->next)
            clear_record(thread, record, when);
        for (struct th_frame *frame = thread->frame_pages.start; frame <= thread->top; frame++)
            frame->start_ticks = when;
        if (thread->writer.limit)
            restart_call_log(thread, when);
        STORE(thread->log.last_ticks, when);
        PUBLISH(thread->log.cleared_at, when);
    }
    if (thread->quick_since != when && only_times(thread) && !th_clock_unfit_reason())
        thread->quick_since = when;
}

/* The clock is read inside the events, so that a region's time leaves out reading them. */
bool th_thread_begin(struct th_thread *thread, struct th_record *record, uint32_t id) {
    size_t depth = th_thread_depth(thread);
    if (thread->top == thread->last_frame && !reserve_frames(thread, depth, depth + 2))
        return false;
    assert(thread->top < thread->last_frame && thread->records[id] == record);
    struct th_call_writer *writer = &thread->writer;
    bool has_room = writer->limit && call_log_reserve(writer, &thread->log.calls);
    th_thread_read_events(thread);
    turn_events(thread, thread->top->record, EXCLUSIVE, false);
    turn_events(thread, record, EXCLUSIVE, true);
    if (record->depth == 0)
        turn_events(thread, record, INCLUSIVE, true);
    th_thread_push(thread, record, id, tallyho_clock_ticks());
    if (writer->limit)
        call_log_begin(writer, &thread->log.calls, has_room, record, thread->top->start_ticks);
    return true;
}

void th_thread_end(struct th_thread *thread) {
    uint64_t now = tallyho_clock_ticks();
    struct th_record *record = thread->top->record;
    th_thread_read_events(thread);
    assert(th_thread_depth(thread) > 0 && thread->records[thread->top->id] == record);
    assert(record->depth > 0 && (record->depth == 1) == (thread->top->to_outermost == 0));
    turn_events(thread, record, EXCLUSIVE, false);
    turn_events(thread, thread->top[-1].record, EXCLUSIVE, true);
    if (record->depth == 1)
        turn_events(thread, record, INCLUSIVE, false);
    if (thread->writer.limit)
        call_log_end(&thread->writer, &thread->log.calls, now);
    th_thread_pop(thread, now);
}

void th_thread_cut_short(struct th_thread *thread) {
    ADD(thread->top->record->cut_short, 1);
    th_thread_end(thread);
}
