#include "regions/snapshot.h"

#include "base/rows.h"
#include "base/shortage.h"

#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

/* ---- Logged calls ----
 * Copying a thread's log of calls into a snapshot. */

enum { NO_CALL = UINT32_MAX };

/* How far ahead of our clock another core's may be before we take a time for damage. */
#define LEEWAY_TICKS (UINT64_C(1) << 30)

struct known_name {
    struct th_key key; /* the record's address */
    const char *name;
};

struct calls_job {
    struct th_snapshot *snapshot;
    const struct th_store_view *view;
    const struct th_thread_log *log;
    struct th_lane *lane;
    struct th_rows names;
    uint32_t innermost; /* of the open calls */
    uint64_t last_ticks, latest_possible;
};

#define FOLLOW_CALLS(job, pointer)                                                                 \
    TH_FOLLOW((job)->snapshot, (job)->view, pointer, sizeof *(pointer))

static const char *snapshot_name(struct th_snapshot *snapshot, const struct th_store_view *view,
                                 const struct th_record *record);

static const char *name_of(struct calls_job *job, const struct th_record *stored) {
    uint32_t index = th_rows_enter(&job->names, (struct th_key){0, (uintptr_t)stored});
    if (index == NO_ROW)
        return NULL;
    struct known_name *known = th_row(&job->names, index);
    const struct th_record *record = known->name ? NULL : FOLLOW_CALLS(job, stored);
    if (record)
        known->name = snapshot_name(job->snapshot, job->view, record);
    return known->name;
}

/* Times are made to rise, since two cores' counters may be a few ticks apart. */
static bool take_mark(struct calls_job *job, const struct th_mark *mark) {
    const struct th_record *record = ACQUIRE(mark->record);
    uint64_t ticks = ACQUIRE(mark->ticks);
    struct th_lane *lane = job->lane;
    const char *name = record ? name_of(job, record) : NULL;
    if (ticks > job->latest_possible || (record ? !name : job->innermost == NO_CALL))
        return false;
    job->last_ticks = MAX(job->last_ticks, ticks);
    if (record) {
        lane->calls[lane->count] = (struct th_logged_call){
            .name = name, .start = job->last_ticks, .outer = job->innermost, .is_open = true};
        job->innermost = (uint32_t)lane->count++;
    } else {
        struct th_logged_call *call = &lane->calls[job->innermost];
        call->end = job->last_ticks;
        call->is_open = false;
        job->innermost = call->outer;
    }
    return true;
}

/* Returns whether it could make out all of them. */
static bool take_marks(struct calls_job *job) {
    const struct th_call_log *log = &job->log->calls;
    uint64_t count = ACQUIRE(log->mark_count);
    job->lane->count = job->last_ticks = 0;
    job->innermost = NO_CALL;
    job->latest_possible = tallyho_clock_ticks() + LEEWAY_TICKS;
    size_t room = MIN(count, 2 * (uint64_t)MOST_LOGGED_CALLS);
    job->lane->calls = th_snapshot_allocate(job->snapshot, room * sizeof *job->lane->calls);
    const struct th_mark_block *block = NULL;
    for (size_t i = 0; i < room; i++) {
        if (i % MARKS_PER_BLOCK == 0) {
            const struct th_mark_block *next = block ? ACQUIRE(block->next) : ACQUIRE(log->blocks);
            block = FOLLOW_CALLS(job, next);
        }
        if (!block || !job->lane->calls || !take_mark(job, &block->marks[i % MARKS_PER_BLOCK]))
            return false;
    }
    return room == count;
}

/* For a thread that has yet to carry out a clearing: the open calls stay, and count from then. */
static void clear(struct calls_job *job, uint64_t when) {
    struct th_lane *lane = job->lane;
    size_t kept = 0;
    for (size_t i = 0; i < lane->count; i++)
        if (lane->calls[i].is_open)
            lane->calls[kept++] = (struct th_logged_call){
                .name = lane->calls[i].name, .start = when, .is_open = true};
    lane->count = kept;
    lane->dropped = LOAD(job->log->calls.dropped_open);
    job->last_ticks = when;
}

static void end_open_calls(const struct calls_job *job) {
    uint64_t until = job->view->open_until, last_probe = LOAD(job->log->last_ticks);
    until = MAX(until == UNTIL_NOW ? tallyho_clock_ticks() : until, last_probe);
    until = until > job->latest_possible ? job->last_ticks : MAX(until, job->last_ticks);
    for (size_t i = 0; i < job->lane->count; i++)
        if (job->lane->calls[i].is_open)
            job->lane->calls[i].end = until;
}

/* A thread that clears its log writes over it, so then the copy starts again. */
static bool copy_calls(struct calls_job *job) {
    const struct th_thread_log *log = job->log;
    for (int tries = 0; tries < 4; tries++) {
        uint32_t clearings = ACQUIRE(log->calls.clearings);
        uint64_t cleared_at = LOAD(job->view->log->cleared_at);
        uint64_t carried_out = ACQUIRE(log->cleared_at);
        bool is_whole = take_marks(job);
        job->lane->dropped = ACQUIRE(log->calls.dropped);
        if (ACQUIRE(log->calls.clearings) != clearings || ACQUIRE(log->cleared_at) != carried_out)
            continue;
        if (carried_out < cleared_at)
            clear(job, MIN(cleared_at, job->latest_possible));
        end_open_calls(job);
        return is_whole;
    }
    job->lane->count = 0;
    return false;
}

/* Adds a lane to the snapshot, if the process keeps logs. */
static void calls_copy(struct th_snapshot *snapshot, const struct th_store_view *view,
                       const struct th_thread_log *log, const struct th_thread_copy *thread) {
    struct th_lane *lane =
        view->log->call_limit ? th_snapshot_allocate(snapshot, sizeof *lane) : NULL;
    if (!lane)
        return;
    *lane = (struct th_lane){.thread = thread,
                             .process = view->log,
                             .limit = view->log->call_limit,
                             .later_threads = LOAD(log->calls.later_threads),
                             .lacks_an_end = view->open_until == UNTIL_LAST_PROBE};
    memcpy(lane->program, view->log->program, sizeof view->log->program);
    struct calls_job job = {snapshot, view, log, lane, .names = ROWS_OF(struct known_name)};
    snapshot->is_incomplete |= !copy_calls(&job);
    th_rows_free(&job.names);
    *(snapshot->last_lane ? &snapshot->last_lane->next : &snapshot->lanes) = lane;
    snapshot->last_lane = lane;
}

/* ---- Snapshots ---- */

struct th_snapshot_block {
    struct th_snapshot_block *next;
    uint64_t data[];
};

/* The copying of one thread. */
struct job {
    struct th_snapshot *snapshot;
    const struct th_store_view *view;
    const struct th_thread_log *log;
    const struct th_thread_copy *thread;
    const uint64_t *last_words;
    uint64_t cleared_at; /* of a clearing that the thread has not carried out yet, or 0 */
};

void *th_snapshot_allocate(struct th_snapshot *snapshot, size_t bytes) {
    struct th_snapshot_block *block = th_needed(calloc(1, sizeof *block + bytes));
    snapshot->is_incomplete |= !block;
    if (!block)
        return NULL;
    block->next = snapshot->blocks;
    snapshot->blocks = block;
    return block->data;
}

const void *th_snapshot_follow(struct th_snapshot *snapshot, const struct th_store_view *view,
                               const void *pointer, size_t bytes, size_t alignment) {
    if (!pointer || !view->mappings)
        return pointer;
    for (const struct th_mapping *at = view->mappings; at < view->mappings + view->mapping_count;
         at++) {
        uint64_t offset = (uintptr_t)pointer - at->address;
        if (offset < at->bytes && bytes <= at->bytes - offset && offset % alignment == 0)
            return at->here + offset;
    }
    snapshot->is_incomplete = true;
    return NULL;
}

#define FOLLOW(job, pointer, bytes) TH_FOLLOW((job)->snapshot, (job)->view, pointer, bytes)

static size_t word_count(const struct job *job) {
    return job->thread->layout ? job->thread->layout->word_count : 0;
}

static const struct th_record *follow_record(const struct job *job,
                                             const struct th_record *record) {
    size_t words_end = offsetof(struct th_record, words) + 2 * word_count(job) * sizeof(th_tally);
    return FOLLOW(job, record, MAX(sizeof *record, words_end));
}

static const char *copy_text(struct th_snapshot *snapshot, const char *text, size_t length) {
    char *copy = text ? th_snapshot_allocate(snapshot, length + 1) : NULL;
    return copy ? memcpy(copy, text, length) : NULL;
}

/* A copy of the name of a record that has been followed, or NULL. */
static const char *snapshot_name(struct th_snapshot *snapshot, const struct th_store_view *view,
                                 const struct th_record *record) {
    size_t length = record->name_length;
    return copy_text(snapshot, TH_FOLLOW(snapshot, view, record->name, length), length);
}

static const struct th_layout *copy_layout(const struct job *job) {
    const struct th_layout *stored = job->log->layout,
                           *layout = FOLLOW(job, stored, sizeof *layout);
    uint32_t event_count = layout ? MIN(layout->event_count, MAX_EVENTS) : 0;
    size_t size = th_layout_size(event_count);
    struct th_layout *copy =
        layout && FOLLOW(job, stored, size) ? th_snapshot_allocate(job->snapshot, size) : NULL;
    if (!copy)
        return NULL;
    memcpy(copy, layout, size);
    if (copy->event_count == event_count && th_layout_is_sound(copy))
        return copy;
    job->snapshot->is_incomplete = true;
    return NULL;
}

static uint64_t total_of(th_tally tally, uint64_t now) {
    int64_t total = (int64_t)(th_tally_is_open(tally) ? TALLY_CLOSED(tally, now) : tally);
    return (uint64_t)MAX(total, 0);
}

/* The clock is read after the tally, so that it is no earlier than the tally's opening. */
static uint64_t ticks_of(const struct job *job, th_tally tally) {
    if (job->cleared_at)
        tally = th_tally_is_open(tally) ? TALLY_OPENED(0, job->cleared_at) : 0;
    uint64_t until = job->view->open_until, last_probe = LOAD(job->log->last_ticks);
    if (until == UNTIL_NOW)
        until = th_tally_is_open(tally) ? tallyho_clock_ticks() : 0;
    return total_of(tally, MAX(until, last_probe));
}

static struct th_amount copy_amount(const struct th_amount *amount) {
    return (struct th_amount){LOAD(amount->flops), LOAD(amount->bytes), LOAD(amount->single_flops)};
}

static struct th_side copy_side(const struct job *job, th_tally ticks,
                                const struct th_declared *work, const th_tally *tallies) {
    struct th_side side = {.ticks = ticks_of(job, ticks)};
    uint64_t *words = word_count(job)
                          ? th_snapshot_allocate(job->snapshot, word_count(job) * sizeof *words)
                          : NULL;
    side.words = words;
    if (job->cleared_at)
        return side;
    side.declared = (struct th_declared){copy_amount(&work->all), LOAD(work->largest_bytes),
                                         copy_amount(&work->parallel), LOAD(work->per_thread),
                                         LOAD(work->most_threads)};
    for (size_t i = 0; words && i < word_count(job); i++) {
        th_tally tally = ACQUIRE(tallies[i]);
        words[i] = total_of(tally, LOAD(job->last_words[i]) + READING_BIAS);
    }
    return side;
}

static void copy_histogram(const struct job *job, const struct th_record *record,
                           struct th_part *part) {
    const struct th_histogram *stored = ACQUIRE(record->histogram);
    const struct th_histogram *histogram = FOLLOW(job, stored, sizeof *histogram);
    if (!histogram)
        return;
    uint32_t low = MIN(histogram->low, BUCKET_COUNT),
             span = MIN(histogram->span, BUCKET_COUNT - low);
    size_t size = sizeof *histogram + span * sizeof histogram->buckets[0];
    struct th_histogram *copy =
        FOLLOW(job, stored, size) ? th_snapshot_allocate(job->snapshot, size) : NULL;
    if (!copy)
        return;
    *copy = (struct th_histogram){low, span};
    for (size_t i = 0; i < span; i++)
        part->finished += copy->buckets[i] = LOAD(histogram->buckets[i]);
    part->histogram = copy;
}

static const char *copy_parent_name(const struct job *job, const struct th_record *record) {
    if (LOAD(record->has_other_parents))
        return NULL;
    /* The record for the time outside any region is the only one without a parent. */
    const struct th_record *parent = follow_record(job, record->parent);
    return parent && parent->parent ? snapshot_name(job->snapshot, job->view, parent) : NULL;
}

static struct th_part copy_part(const struct job *job, const struct th_record *record) {
    struct th_part part = {.name = snapshot_name(job->snapshot, job->view, record),
                           .parent = copy_parent_name(job, record),
                           .thread = job->thread,
                           .order = job->snapshot->count,
                           .latest_bucket = NO_BUCKET};
    if (!job->cleared_at) {
        copy_histogram(job, record, &part);
        part.latest_bucket = LOAD(record->latest_bucket);
        part.finished += part.latest_bucket < BUCKET_COUNT;
        part.shortest = LOAD(record->shortest);
        part.longest = LOAD(record->longest);
        part.stray_ends = LOAD(record->stray_ends);
        part.cut_short = LOAD(record->cut_short);
        part.threads = LOAD(record->earlier_threads);
    }
    part.open = LOAD(record->depth);
    part.threads += part.open || part.latest_bucket < BUCKET_COUNT;
    part.exclusive = copy_side(job, LOAD(record->exclusive), &record->declared_exclusive,
                               record->words + word_count(job));
    part.inclusive =
        copy_side(job, LOAD(record->inclusive), &record->declared_inclusive, record->words);
    part.exclusive.ticks = MIN(part.exclusive.ticks, part.inclusive.ticks);
    if (word_count(job) && !(part.inclusive.words && part.exclusive.words))
        part.name = NULL;
    return part;
}

static void keep_part(struct th_snapshot *snapshot, const struct th_part *part) {
    if (snapshot->count == snapshot->room) {
        size_t room = 2 * snapshot->room + 16;
        struct th_part *parts = th_needed(reallocarray(snapshot->parts, room, sizeof *parts));
        snapshot->is_incomplete |= !parts;
        if (!parts)
            return;
        snapshot->parts = parts;
        snapshot->room = room;
    }
    snapshot->parts[snapshot->count++] = *part;
}

static bool start_job(struct job *job, const struct th_thread_log *log) {
    struct th_thread_copy *thread = th_snapshot_allocate(job->snapshot, sizeof *thread);
    if (!thread)
        return false;
    job->log = log;
    job->thread = thread;
    thread->pid = job->view->log->pid;
    thread->tid = log->tid;
    thread->most_cost_ns = job->view->most_cost_ns;
    thread->is_translated = LOAD(job->view->log->is_translated);
    memcpy(thread->name, log->name, sizeof log->name);
    if (ACQUIRE(log->has_lost_counts))
        memcpy(thread->failure, log->failure, sizeof thread->failure - 1);
    thread->layout = copy_layout(job);
    job->last_words = FOLLOW(job, log->last_words, word_count(job) * sizeof(uint64_t));
    return job->last_words;
}

/* Everything in a list was allocated after what comes before it, so a sound one cannot loop. */
static bool goes_forward(const struct job *job, const void *from, const void *to) {
    bool is_sound = !to || !job->view->mappings || (uintptr_t)to > (uintptr_t)from;
    job->snapshot->is_incomplete |= !is_sound;
    return is_sound;
}

static void copy_thread(struct job *job, const struct th_thread_log *log) {
    uint64_t cleared_at = LOAD(job->view->log->cleared_at);
    job->cleared_at = ACQUIRE(log->cleared_at) < cleared_at ? cleared_at : 0;
    if (!start_job(job, log))
        return;
    const struct th_record *record = follow_record(job, ACQUIRE(log->records)), *last = NULL;
    while (record && goes_forward(job, last, record)) {
        struct th_part part = copy_part(job, record);
        if (job->cleared_at && ACQUIRE(log->cleared_at) >= job->cleared_at) {
            job->cleared_at =
                0; /* it has caught up meanwhile, and may have begun the region since */
            part = copy_part(job, record);
        }
        job->snapshot->lacks_an_end |= part.open && job->view->open_until == UNTIL_LAST_PROBE;
        if (part.name && (part.finished || part.open || part.stray_ends))
            keep_part(job->snapshot, &part);
        last = record;
        record = follow_record(job, ACQUIRE(record->next));
    }
    calls_copy(job->snapshot, job->view, log, job->thread);
}

static void copy_calibration(struct job *job) {
    const struct th_thread_log *log =
        FOLLOW(job, ACQUIRE(job->view->log->calibration), sizeof *log);
    job->cleared_at = 0;
    if (!log || job->snapshot->calibration[0].name || !start_job(job, log))
        return;
    const struct th_record *batch = follow_record(job, log->records);
    const struct th_record *empty = batch ? follow_record(job, batch->next) : NULL;
    if (empty) {
        job->snapshot->calibration[0] = copy_part(job, batch);
        job->snapshot->calibration[1] = copy_part(job, empty);
    }
}

void th_snapshot_add(struct th_snapshot *snapshot, const struct th_store_view *view) {
    struct job job = {.snapshot = snapshot, .view = view};
    snapshot->is_incomplete |= LOAD(view->log->has_lost_calls) != 0;
    if (view->log->warning[0])
        snapshot->warning = copy_text(snapshot, view->log->warning, sizeof view->log->warning);
    copy_calibration(&job);
    const struct th_thread_log *log = FOLLOW(&job, ACQUIRE(view->log->threads), sizeof *log);
    for (const void *last = NULL; log && goes_forward(&job, last, log);) {
        copy_thread(&job, log);
        last = log;
        log = FOLLOW(&job, ACQUIRE(log->next), sizeof *log);
    }
}

void th_snapshot_free(struct th_snapshot *snapshot) {
    while (snapshot->blocks) {
        struct th_snapshot_block *block = snapshot->blocks;
        snapshot->blocks = block->next;
        free(block);
    }
    free(snapshot->parts);
}
