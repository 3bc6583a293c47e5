#include "regions/snapshot.h"

#include <string.h>
#include <tallyho.h>

/* The copying of one store, and of the thread that it has reached. */
struct copier {
    struct th_snapshot *snapshot;
    const struct th_store_view *view;
    const struct th_thread_log *log;
    const struct th_thread_copy *thread;
    const uint64_t *last_words;
    uint64_t cleared_at; /* of a clearing that the thread has not carried out yet, or 0 */
};

/* ---- Following a store's pointers ----
 * Nothing that is read from a store is asserted, since its program may have written over it. */

/* Turns one of the store's pointers into ours. NULL if `bytes` from there are not in the store, and
 * then the snapshot is incomplete. */
static const void *follow(const struct copier *copier, const void *pointer, size_t bytes,
                          size_t alignment) {
    const struct th_store_view *view = copier->view;
    if (!pointer || !view->mappings)
        return pointer;
    for (const struct th_mapping *at = view->mappings; at < view->mappings + view->mapping_count;
         at++) {
        uint64_t offset = (uintptr_t)pointer - at->address;
        if (offset < at->bytes && bytes <= at->bytes - offset && offset % alignment == 0)
            return at->here + offset;
    }
    copier->snapshot->is_incomplete = true;
    return NULL;
}

#define FOLLOW(copier, pointer, bytes)                                                             \
    ((__typeof__(pointer))follow(copier, pointer, bytes, __alignof__(*(pointer))))

static void *allocate(const struct copier *copier, size_t bytes) {
    return th_arena_take(&copier->snapshot->arena, bytes);
}

static const char *copy_text(const struct copier *copier, const char *text, size_t length) {
    char *copy = text ? allocate(copier, length + 1) : NULL;
    return copy ? memcpy(copy, text, length) : NULL;
}

/* The name of a record that has been followed, or NULL. */
static const char *copy_name(const struct copier *copier, const struct th_record *record) {
    size_t length = record->name_length;
    return copy_text(copier, FOLLOW(copier, record->name, length), length);
}

/* ---- Logged calls ---- */

enum { NO_CALL = UINT32_MAX };

/* How far ahead of our clock another core's may be before we take a time for damage. */
#define LEEWAY_TICKS (UINT64_C(1) << 30)

struct known_name {
    struct th_key key; /* the record's address */
    const char *name;
};

struct log_reader {
    const struct copier *copier;
    struct th_call_list list;
    struct th_rows names;
    uint32_t innermost; /* of the open calls */
    uint64_t last_ticks, latest_possible;
};

static const char *name_of(struct log_reader *reader, const struct th_record *stored) {
    uint32_t index = th_rows_enter(&reader->names, (struct th_key){0, (uintptr_t)stored});
    if (index == NO_ROW)
        return NULL;
    struct known_name *known = th_row(&reader->names, index);
    const struct th_record *record =
        known->name ? NULL : FOLLOW(reader->copier, stored, sizeof *stored);
    if (record)
        known->name = copy_name(reader->copier, record);
    return known->name;
}

/* Times are made to rise, since two cores' counters may be a few ticks apart. */
static bool take_mark(struct log_reader *reader, const struct th_mark *mark) {
    const struct th_record *record = ACQUIRE(mark->record);
    uint64_t ticks = ACQUIRE(mark->ticks);
    const char *name = record ? name_of(reader, record) : NULL;
    if (ticks > reader->latest_possible || (record ? !name : reader->innermost == NO_CALL))
        return false;
    reader->last_ticks = MAX(reader->last_ticks, ticks);
    struct th_logged_call *call = record
                                      ? TH_ADD(&reader->copier->snapshot->arena, reader->list.calls)
                                      : &reader->list.calls.at[reader->innermost];
    if (!call)
        return false;
    if (record) {
        *call = (struct th_logged_call){
            .name = name, .start = reader->last_ticks, .outer = reader->innermost, .is_open = true};
        reader->innermost = reader->list.calls.count - 1;
    } else {
        call->end = reader->last_ticks;
        call->is_open = false;
        reader->innermost = call->outer;
    }
    return true;
}

/* Returns whether it could make out all of them. */
static bool take_marks(struct log_reader *reader) {
    const struct th_call_log *log = &reader->copier->log->calls;
    uint64_t count = ACQUIRE(log->mark_count);
    reader->list.calls.count = 0;
    reader->last_ticks = 0;
    reader->innermost = NO_CALL;
    reader->latest_possible = tallyho_clock_ticks() + LEEWAY_TICKS;
    size_t most = MIN(count, 2 * (uint64_t)MOST_LOGGED_CALLS);
    const struct th_mark_block *block = NULL;
    for (size_t i = 0; i < most; i++) {
        if (i % MARKS_PER_BLOCK == 0) {
            const struct th_mark_block *next = block ? ACQUIRE(block->next) : ACQUIRE(log->blocks);
            block = FOLLOW(reader->copier, next, sizeof *next);
        }
        if (!block || !take_mark(reader, &block->marks[i % MARKS_PER_BLOCK]))
            return false;
    }
    return most == count;
}

/* For a thread that has yet to carry out a clearing: the open calls stay, and count from then. */
static void clear(struct log_reader *reader, uint64_t when) {
    struct th_call_list *list = &reader->list;
    uint32_t kept = 0;
    FOR_EACH (call, list->calls)
        if (call->is_open)
            list->calls.at[kept++] =
                (struct th_logged_call){.name = call->name, .start = when, .is_open = true};
    list->calls.count = kept;
    list->dropped = LOAD(reader->copier->log->calls.dropped_open);
    reader->last_ticks = when;
}

static void end_open_calls(const struct log_reader *reader) {
    uint64_t until = reader->copier->view->open_until;
    uint64_t last_probe = LOAD(reader->copier->log->last_ticks);
    until = MAX(until == UNTIL_NOW ? tallyho_clock_ticks() : until, last_probe);
    until = until > reader->latest_possible ? reader->last_ticks : MAX(until, reader->last_ticks);
    FOR_EACH (call, reader->list.calls)
        if (call->is_open)
            call->end = until;
}

/* A thread that clears its log writes over it, so then the copy starts again. */
static bool read_log(struct log_reader *reader) {
    const struct th_thread_log *log = reader->copier->log;
    for (int tries = 0; tries < 4; tries++) {
        uint32_t clearings = ACQUIRE(log->calls.clearings);
        uint64_t cleared_at = LOAD(reader->copier->view->log->cleared_at);
        uint64_t carried_out = ACQUIRE(log->cleared_at);
        bool is_whole = take_marks(reader);
        reader->list.dropped = ACQUIRE(log->calls.dropped);
        if (ACQUIRE(log->calls.clearings) != clearings || ACQUIRE(log->cleared_at) != carried_out)
            continue;
        if (carried_out < cleared_at)
            clear(reader, MIN(cleared_at, reader->latest_possible));
        end_open_calls(reader);
        return is_whole;
    }
    reader->list.calls.count = 0;
    return false;
}

static void copy_calls(const struct copier *copier) {
    const struct th_process_log *process = copier->view->log;
    struct log_reader reader = {copier,
                                {.thread = copier->thread,
                                 .process = process,
                                 .limit = process->call_limit,
                                 .later_threads = LOAD(copier->log->calls.later_threads),
                                 .lacks_an_end = copier->view->open_until == UNTIL_LAST_PROBE},
                                .names = ROWS_OF(struct known_name)};
    memcpy(reader.list.program, process->program, sizeof process->program);
    copier->snapshot->is_incomplete |= !read_log(&reader);
    th_rows_free(&reader.names);
    TH_APPEND(&copier->snapshot->arena, copier->snapshot->call_lists, reader.list);
}

/* ---- Records ---- */

static size_t word_count(const struct copier *copier) {
    return copier->thread->layout ? copier->thread->layout->word_count : 0;
}

static const struct th_record *follow_record(const struct copier *copier,
                                             const struct th_record *record) {
    size_t words_end =
        offsetof(struct th_record, words) + 2 * word_count(copier) * sizeof(th_tally);
    return FOLLOW(copier, record, MAX(sizeof *record, words_end));
}

static const struct th_layout *copy_layout(const struct copier *copier) {
    const struct th_layout *stored = copier->log->layout,
                           *layout = FOLLOW(copier, stored, sizeof *layout);
    uint32_t event_count = layout ? MIN(layout->event_count, MAX_EVENTS) : 0;
    size_t size = th_layout_size(event_count);
    struct th_layout *copy = layout && FOLLOW(copier, stored, size) ? allocate(copier, size) : NULL;
    if (!copy)
        return NULL;
    memcpy(copy, layout, size);
    if (copy->event_count == event_count && th_layout_is_sound(copy))
        return copy;
    copier->snapshot->is_incomplete = true;
    return NULL;
}

static uint64_t total_of(th_tally tally, uint64_t now) {
    int64_t total = (int64_t)(th_tally_is_open(tally) ? TALLY_CLOSED(tally, now) : tally);
    return (uint64_t)MAX(total, 0);
}

/* The clock is read after the tally, so that it is no earlier than the tally's opening. */
static uint64_t ticks_of(const struct copier *copier, th_tally tally) {
    if (copier->cleared_at)
        tally = th_tally_is_open(tally) ? TALLY_OPENED(0, copier->cleared_at) : 0;
    uint64_t until = copier->view->open_until, last_probe = LOAD(copier->log->last_ticks);
    if (until == UNTIL_NOW)
        until = th_tally_is_open(tally) ? tallyho_clock_ticks() : 0;
    return total_of(tally, MAX(until, last_probe));
}

static struct th_work_sum copy_work(const struct th_work_sum *amount) {
    return (struct th_work_sum){LOAD(amount->flops), LOAD(amount->bytes),
                                LOAD(amount->single_flops)};
}

static const struct th_declared *copy_declared(const struct copier *copier,
                                               const struct th_declared *work) {
    struct th_declared *copy =
        LOAD(work->all.flops) || LOAD(work->all.bytes) ? allocate(copier, sizeof *copy) : NULL;
    if (copy)
        *copy = (struct th_declared){copy_work(&work->all), LOAD(work->largest_bytes),
                                     copy_work(&work->parallel), LOAD(work->per_thread),
                                     LOAD(work->most_threads)};
    return copy;
}

static struct th_side copy_side(const struct copier *copier, th_tally ticks,
                                const struct th_declared *work, const th_tally *tallies) {
    struct th_side side = {.ticks = ticks_of(copier, ticks)};
    uint64_t *words =
        word_count(copier) ? allocate(copier, word_count(copier) * sizeof *words) : NULL;
    side.words = words;
    if (copier->cleared_at)
        return side;
    side.declared = copy_declared(copier, work);
    for (size_t i = 0; words && i < word_count(copier); i++) {
        th_tally tally = ACQUIRE(tallies[i]);
        words[i] = total_of(tally, LOAD(copier->last_words[i]) + READING_BIAS);
    }
    return side;
}

static void add_calls(const struct copier *copier, struct th_part *part, unsigned bucket,
                      uint64_t calls) {
    if (calls == 0 || bucket >= BUCKET_COUNT)
        return;
    TH_APPEND(&copier->snapshot->arena, part->buckets,
              (struct th_bucket_calls){calls, (uint16_t)bucket});
    part->finished += calls;
}

static void copy_histogram(const struct copier *copier, const struct th_record *record,
                           struct th_part *part) {
    const struct th_histogram *stored = ACQUIRE(record->histogram);
    const struct th_histogram *histogram = FOLLOW(copier, stored, sizeof *histogram);
    if (!histogram)
        return;
    uint32_t low = MIN(histogram->low, BUCKET_COUNT),
             span = MIN(histogram->span, BUCKET_COUNT - low);
    if (FOLLOW(copier, stored, sizeof *histogram + span * sizeof histogram->buckets[0]))
        for (unsigned i = 0; i < span; i++)
            add_calls(copier, part, low + i, ACQUIRE(histogram->buckets[i]));
}

/* The histogram has been copied, so it has no call that is later than these. */
static void copy_listed_calls(const struct copier *copier, const struct th_record *record,
                              struct th_part *part) {
    uint64_t finished = ACQUIRE(record->finished);
    for (uint64_t left = MIN(finished - MIN(finished, part->finished), LISTED_CALLS); left; left--)
        add_calls(copier, part, LOAD(record->listed_buckets[(finished - left) % LISTED_CALLS]), 1);
}

static const char *copy_parent_name(const struct copier *copier, const struct th_record *record) {
    if (LOAD(record->has_other_parents))
        return NULL;
    /* The record for the time outside any region is the only one without a parent. */
    const struct th_record *parent = follow_record(copier, record->parent);
    return parent && parent->parent ? copy_name(copier, parent) : NULL;
}

static struct th_part copy_part(const struct copier *copier, const struct th_record *record) {
    struct th_part part = {.name = copy_name(copier, record),
                           .parent = copy_parent_name(copier, record),
                           .thread = copier->thread,
                           .order = copier->snapshot->parts.count};
    uint64_t earlier_calls = 0;
    if (!copier->cleared_at) {
        copy_histogram(copier, record, &part);
        copy_listed_calls(copier, record, &part);
        earlier_calls = LOAD(record->earlier_calls);
        part.shortest = LOAD(record->shortest);
        part.longest = LOAD(record->longest);
        part.stray_ends = LOAD(record->stray_ends);
        part.cut_short = LOAD(record->cut_short);
        part.threads = LOAD(record->earlier_threads);
    }
    part.open = LOAD(record->depth);
    part.threads += part.open || part.finished > earlier_calls;
    part.exclusive = copy_side(copier, LOAD(record->exclusive), &record->declared_exclusive,
                               record->words + word_count(copier));
    part.inclusive =
        copy_side(copier, LOAD(record->inclusive), &record->declared_inclusive, record->words);
    part.exclusive.ticks = MIN(part.exclusive.ticks, part.inclusive.ticks);
    if (word_count(copier) && !(part.inclusive.words && part.exclusive.words))
        part.name = NULL;
    return part;
}

/* ---- Threads ---- */

static bool start_thread(struct copier *copier, const struct th_thread_log *log) {
    struct th_thread_copy *thread = allocate(copier, sizeof *thread);
    if (!thread)
        return false;
    copier->log = log;
    copier->thread = thread;
    thread->pid = copier->view->log->pid;
    thread->tid = log->tid;
    thread->most_cost_ns = copier->view->most_cost_ns;
    thread->is_translated = LOAD(copier->view->log->is_translated);
    memcpy(thread->name, log->name, sizeof log->name);
    if (ACQUIRE(log->has_lost_counts))
        memcpy(thread->failure, log->failure, sizeof thread->failure - 1);
    thread->layout = copy_layout(copier);
    copier->last_words = FOLLOW(copier, log->last_words, word_count(copier) * sizeof(uint64_t));
    return copier->last_words;
}

/* Everything in a list was allocated after what comes before it, so a sound one cannot loop. */
static bool goes_forward(const struct copier *copier, const void *from, const void *to) {
    bool is_sound = !to || !copier->view->mappings || (uintptr_t)to > (uintptr_t)from;
    copier->snapshot->is_incomplete |= !is_sound;
    return is_sound;
}

static void copy_thread(struct copier *copier, const struct th_thread_log *log) {
    uint64_t cleared_at = LOAD(copier->view->log->cleared_at);
    copier->cleared_at = ACQUIRE(log->cleared_at) < cleared_at ? cleared_at : 0;
    if (!start_thread(copier, log))
        return;
    const struct th_record *record = follow_record(copier, ACQUIRE(log->records)), *last = NULL;
    while (record && goes_forward(copier, last, record)) {
        struct th_part part = copy_part(copier, record);
        if (copier->cleared_at && ACQUIRE(log->cleared_at) >= copier->cleared_at) {
            /* It has caught up meanwhile, and may have begun the region since. */
            copier->cleared_at = 0;
            part = copy_part(copier, record);
        }
        copier->snapshot->lacks_an_end |= part.open && copier->view->open_until == UNTIL_LAST_PROBE;
        if (part.name && (part.finished || part.open || part.stray_ends))
            TH_APPEND(&copier->snapshot->arena, copier->snapshot->parts, part);
        last = record;
        record = follow_record(copier, ACQUIRE(record->next));
    }
    if (copier->view->log->call_limit)
        copy_calls(copier);
}

static void copy_calibration(struct copier *copier) {
    const struct th_thread_log *log =
        FOLLOW(copier, ACQUIRE(copier->view->log->calibration), sizeof *log);
    copier->cleared_at = 0;
    if (!log || copier->snapshot->calibration[0].name || !start_thread(copier, log))
        return;
    const struct th_record *batch = follow_record(copier, log->records);
    const struct th_record *empty = batch ? follow_record(copier, batch->next) : NULL;
    if (empty) {
        copier->snapshot->calibration[0] = copy_part(copier, batch);
        copier->snapshot->calibration[1] = copy_part(copier, empty);
    }
}

void th_snapshot_add(struct th_snapshot *snapshot, const struct th_store_view *view) {
    struct copier copier = {.snapshot = snapshot, .view = view};
    snapshot->is_incomplete |= LOAD(view->log->has_lost_calls) != 0;
    if (view->log->warning[0])
        snapshot->warning = copy_text(&copier, view->log->warning, sizeof view->log->warning);
    copy_calibration(&copier);
    const struct th_thread_log *log = FOLLOW(&copier, ACQUIRE(view->log->threads), sizeof *log);
    for (const void *last = NULL; log && goes_forward(&copier, last, log);) {
        copy_thread(&copier, log);
        last = log;
        log = FOLLOW(&copier, ACQUIRE(log->next), sizeof *log);
    }
}

void th_snapshot_free(struct th_snapshot *snapshot) {
    th_arena_free(&snapshot->arena);
}
