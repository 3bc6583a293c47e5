#include "regions/call_copy.h"

#include "base/rows.h"
#include "regions/call_limit.h"

#include <string.h>
#include <tallyho.h>

enum { NO_CALL = UINT32_MAX };

/* How far ahead of our clock another core's may be before we take a time for damage. */
#define LEEWAY_TICKS (UINT64_C(1) << 30)

struct known_name {
    struct th_key key; /* the record's address */
    const char *name;
};

struct job {
    struct th_snapshot *snapshot;
    const struct th_view *view;
    const struct th_thread_log *log;
    struct th_lane *lane;
    struct th_rows names;
    uint32_t innermost; /* of the open calls */
    uint64_t last_ticks, latest_possible;
};

#define FOLLOW(job, pointer) TH_FOLLOW((job)->snapshot, (job)->view, pointer, sizeof *(pointer))

static const char *name_of(struct job *job, const struct th_record *stored) {
    uint32_t index = th_rows_enter(&job->names, (struct th_key){0, (uintptr_t)stored});
    if (index == NO_ROW)
        return NULL;
    struct known_name *known = th_row(&job->names, index);
    const struct th_record *record = known->name ? NULL : FOLLOW(job, stored);
    if (record)
        known->name = th_snapshot_name(job->snapshot, job->view, record);
    return known->name;
}

/* Times are made to rise, since two cores' counters may be a few ticks apart. */
static bool take_mark(struct job *job, const struct th_mark *mark) {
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
static bool take_marks(struct job *job) {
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
            block = FOLLOW(job, next);
        }
        if (!block || !job->lane->calls || !take_mark(job, &block->marks[i % MARKS_PER_BLOCK]))
            return false;
    }
    return room == count;
}

/* For a thread that has yet to carry out a clearing: the open calls stay, and count from then. */
static void clear(struct job *job, uint64_t when) {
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

static void end_open_calls(const struct job *job) {
    uint64_t until = job->view->open_until, last_probe = LOAD(job->log->last_ticks);
    until = MAX(until == UNTIL_NOW ? tallyho_clock_ticks() : until, last_probe);
    until = until > job->latest_possible ? job->last_ticks : MAX(until, job->last_ticks);
    for (size_t i = 0; i < job->lane->count; i++)
        if (job->lane->calls[i].is_open)
            job->lane->calls[i].end = until;
}

/* A thread that clears its log writes over it, so then the copy starts again. */
static bool copy_calls(struct job *job) {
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

void th_calls_copy(struct th_snapshot *snapshot, const struct th_view *view,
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
    struct job job = {snapshot, view, log, lane, .names = ROWS_OF(struct known_name)};
    snapshot->is_incomplete |= !copy_calls(&job);
    th_rows_free(&job.names);
    *(snapshot->last_lane ? &snapshot->last_lane->next : &snapshot->lanes) = lane;
    snapshot->last_lane = lane;
}
