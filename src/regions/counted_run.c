#include "regions/counted_run.h"

#include "base/shortage.h"
#include "count/sources/definitions.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CALLS_TOLERANCE 0.05

static bool lacks_translation(const struct th_formula *formula) {
    struct th_events events = {0};
    bool is_lacking = formula->origin == ORIGIN_UNAVAILABLE &&
                      th_events_add(&events, formula->name, false) == 0 && events.count > 0 &&
                      th_definition_of(events.each);
    th_events_free(&events);
    return is_lacking;
}

bool th_counted_run_is_wanted(const struct th_snapshot *timed) {
    const struct th_thread_copy *last = NULL;
    for (size_t i = 0; i < timed->count; last = timed->parts[i++].thread) {
        const struct th_thread_copy *thread = timed->parts[i].thread;
        for (size_t j = 0; thread != last && thread->layout && j < thread->layout->event_count; j++)
            if (lacks_translation(&thread->layout->formulas[j]))
                return true;
    }
    return false;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct th_part *)a)->name, ((const struct th_part *)b)->name);
}

static void sort_by_name(struct th_snapshot *snapshot) {
    if (snapshot->count > 0)
        qsort(snapshot->parts, snapshot->count, sizeof *snapshot->parts, by_name);
}

/* Moves *next past the parts of that name in a sorted list, and gives their calls. */
static uint64_t take_calls(const struct th_part *parts, size_t count, size_t *next,
                           const char *name) {
    uint64_t calls = 0;
    for (; *next < count && strcmp(parts[*next].name, name) == 0; ++*next)
        calls += parts[*next].finished + parts[*next].open;
    return calls;
}

static bool are_unlike(uint64_t calls, uint64_t other_calls) {
    return (double)(MAX(calls, other_calls) - MIN(calls, other_calls)) >
           CALLS_TOLERANCE * (double)calls;
}

uint64_t th_counted_run_unlike_ticks(struct th_snapshot *timed, struct th_snapshot *counted) {
    uint64_t ticks = 0;
    sort_by_name(timed);
    sort_by_name(counted);
    for (size_t own = 0, other = 0; own < timed->count && counted->count > 0;) {
        const struct th_part *region = &timed->parts[own];
        while (other < counted->count && by_name(&counted->parts[other], region) < 0)
            other++;
        if (are_unlike(take_calls(timed->parts, timed->count, &own, region->name),
                       take_calls(counted->parts, counted->count, &other, region->name)))
            for (; region < timed->parts + own; region++)
                ticks += region->inclusive.ticks;
    }
    return ticks;
}

/* There is room for it. */
static void add_part(struct th_snapshot *timed, const struct th_part *named,
                     const struct th_thread_copy *thread, const uint64_t *inclusive,
                     const uint64_t *exclusive) {
    timed->parts[timed->count] = (struct th_part){.name = named->name,
                                                  .parent = named->parent,
                                                  .thread = thread,
                                                  .order = timed->count,
                                                  .inclusive.words = inclusive,
                                                  .exclusive.words = exclusive,
                                                  .latest_bucket = NO_BUCKET};
    timed->count++;
}

/* Adds a part that has the events of `like`, each of them unavailable. */
static void add_mismatch(struct th_snapshot *timed, const struct th_part *region,
                         const struct th_part *like, uint64_t timed_calls, uint64_t counted_calls) {
    struct th_thread_copy *thread = th_snapshot_allocate(timed, sizeof *thread);
    if (!thread)
        return;
    *thread = *like->thread;
    snprintf(thread->failure, sizeof thread->failure,
             "a region had %" PRIu64 " calls in the timed run and %" PRIu64
             " in the translated one; make each run do the same work",
             timed_calls, counted_calls);
    add_part(timed, region, thread, like->inclusive.words, like->exclusive.words);
}

static void join_sorted(struct th_snapshot *timed, const struct th_snapshot *counted) {
    const struct th_part *others = counted->parts;
    for (size_t own = 0, own_count = timed->count, other = 0; own < own_count;) {
        const struct th_part *region = &timed->parts[own];
        while (other < counted->count && by_name(&others[other], region) < 0)
            other++;
        size_t first = other;
        uint64_t calls = take_calls(timed->parts, own_count, &own, region->name);
        uint64_t other_calls = take_calls(others, counted->count, &other, region->name);
        if (are_unlike(calls, other_calls))
            add_mismatch(timed, region, first < other ? &others[first] : others, calls,
                         other_calls);
        else
            for (const struct th_part *part = others + first; part < others + other; part++)
                add_part(timed, region, part->thread, part->inclusive.words, part->exclusive.words);
    }
}

void th_counted_run_join(struct th_snapshot *timed, struct th_snapshot *counted) {
    timed->is_incomplete |= counted->is_incomplete;
    if (timed->count == 0 || counted->count == 0)
        return;
    size_t room = 2 * timed->count + counted->count;
    struct th_part *parts = th_needed(reallocarray(timed->parts, room, sizeof *parts));
    if (!parts)
        return;
    timed->parts = parts;
    timed->room = room;
    for (size_t i = 0; i < counted->count; i++)
        ((struct th_thread_copy *)(uintptr_t)counted->parts[i].thread)->gives_only_counts = true;
    sort_by_name(timed);
    sort_by_name(counted);
    join_sorted(timed, counted);
}
