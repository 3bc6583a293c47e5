#include "bench/thread_meters.h"

#include "base/error.h"
#include "base/files.h"
#include "bench/stamp.h"
#include "count/sources/meter.h"
#include "markers.h"
#include "result/result.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

enum { PROGRAM = THREAD_GROUPS };

struct member {
    LIST_ENTRY(member) link;
    pid_t tid;
    size_t group;
    bool has_started_run;
    struct th_meter meter;
    uint64_t *words; /* two readings, while it is being counted */
};

/* A meter's notes go when its thread does. */
struct total {
    struct th_sum sum;
    char note[NOTE_SIZE];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread struct member *self;

static struct {
    LIST_HEAD(, member) members; /* the program's threads, and during a run the others too */
    struct th_ids accounted;     /* threads that are not new */
    const struct th_thread_group *groups;
    struct th_events events;
    bool is_translated;
    struct tr_sweep sweep;
    struct total totals[THREAD_GROUPS + 1][MAX_EVENTS];
    bool has_lost_thread[THREAD_GROUPS];
    bool is_counting, lacks_member;
    struct th_stamp start, end;
} meters;

/* Reading the clock takes more instructions at some times than at others. */
static struct th_stamp stamp_if_timed(void) {
    return LOAD(meters.is_translated) ? (struct th_stamp){0} : th_stamp_now();
}

static void add_count(size_t group, size_t event, const struct th_count *count) {
    struct total *total = &meters.totals[group][event];
    th_sum_add(&total->sum, count);
    if (total->sum.count.note != total->note)
        snprintf(total->note, sizeof total->note, "%s", total->sum.count.note ?: "");
    total->sum.count.note = total->note;
    total->sum.count.name = meters.events.each[event].name;
}

static void make_unavailable(size_t group, const char *reason) {
    for (size_t i = 0; i < meters.events.count; i++)
        add_count(
            group, i,
            &(struct th_count){.note = reason, ORIGIN_UNAVAILABLE, meters.events.each[i].unit});
}

static void close_meter(struct member *member) {
    th_meter_close(&member->meter);
    free(member->words);
    member->words = NULL;
}

/* A runtime's thread may end at any time, without a word. */
static void give_up(struct member *member, int status) {
    if (member->group != PROGRAM && status == -ESRCH)
        meters.has_lost_thread[member->group] = true;
    else
        make_unavailable(member->group, tallyho_error());
    close_meter(member);
}

/* A runtime's threads start more of their kind, which then inherit their counters. */
static void open_meter(struct member *member) {
    struct th_target target = {.kind = member->group == PROGRAM ? TARGET_TASK : TARGET_TASK_TREE,
                               .is_sibling = true,
                               .pid = member->tid};
    tallyho_counters_options options = {
        .translate = meters.is_translated ? TALLYHO_TRANSLATE_ALWAYS : TALLYHO_TRANSLATE_NEVER};
    int status = th_meter_open(&member->meter, &meters.events, &target, &options);
    if (status == 0 &&
        !(member->words = calloc(2 * member->meter.layout->word_count + 1, sizeof *member->words)))
        status = FAIL_MEMORY();
    if (status < 0)
        give_up(member, status);
}

static void take_reading(struct member *member, bool is_last) {
    if (!member->words)
        return;
    size_t offset = is_last ? member->meter.layout->word_count : 0;
    int status = th_meter_read(&member->meter, member->words + offset);
    if (status < 0)
        give_up(member, status);
}

static void add_up(struct member *member) {
    if (!member->words)
        return;
    const struct th_layout *layout = member->meter.layout;
    uint64_t *last = member->words + layout->word_count;
    th_words_subtract(layout, last, last, member->words);
    for (size_t i = 0; i < layout->event_count; i++) {
        struct th_count count = th_layout_count(layout, i, last);
        add_count(member->group, i, &count);
    }
    close_meter(member);
}

static struct member *add_member(pid_t tid, size_t group) {
    struct member *member = calloc(1, sizeof *member);
    meters.lacks_member |= !member;
    if (member) {
        *member = (struct member){.tid = tid, .group = group};
        LIST_INSERT_HEAD(&meters.members, member, link);
    }
    return member;
}

static void remove_member(struct member *member) {
    LIST_REMOVE(member, link);
    free(member);
}

/* PROGRAM for one that is gone or in no group. */
static size_t group_of(pid_t tid) {
    char name[32];
    if (!th_read_text(name, sizeof name, "/proc/self/task/%d/comm", tid))
        return PROGRAM;
    for (size_t group = 0; group < THREAD_GROUPS; group++)
        for (const char *const *prefix = meters.groups[group].prefixes; *prefix; prefix++)
            if (strncmp(name, *prefix, strlen(*prefix)) == 0)
                return group;
    return PROGRAM;
}

/* The first reading of a new thread is zero, which is right for one that began within the run. */
static void add_new_threads(void) {
    struct th_ids threads = {0}, known = {0};
    struct member *member;
    th_process_threads(getpid(), &threads);
    LIST_FOREACH (member, &meters.members, link)
        th_ids_add(&known, member->tid);
    for (size_t i = 0; i < threads.count; i++) {
        pid_t tid = threads.ids[i];
        if (th_ids_contain(&known, tid) || th_ids_contain(&meters.accounted, tid))
            continue;
        size_t group = group_of(tid);
        if (group != PROGRAM && (member = add_member(tid, group)))
            open_meter(member);
    }
    free(threads.ids);
    free(known.ids);
}

/* A thread that has left may take a while to go. */
static void forget_the_gone(void) {
    size_t kept = 0;
    for (size_t i = 0; i < meters.accounted.count; i++)
        if (meters.accounted.ids[i] != gettid() &&
            tgkill(getpid(), meters.accounted.ids[i], 0) == 0)
            meters.accounted.ids[kept++] = meters.accounted.ids[i];
    meters.accounted.count = kept;
}

int th_thread_meters_plan(const struct th_thread_meters_run *run,
                          const struct th_thread_group groups[THREAD_GROUPS]) {
    th_thread_meters_stop(false); /* a run that was stopped before it started is still counting */
    pthread_mutex_lock(&lock);
    meters.groups = groups;
    STORE(meters.is_translated, run->is_translated);
    meters.sweep = run->sweep;
    meters.events.count = 0;
    int status = th_events_add(&meters.events, run->events, false);
    for (size_t group = 0; group <= PROGRAM; group++)
        memset(meters.totals[group], 0, meters.events.count * sizeof **meters.totals);
    memset(meters.has_lost_thread, 0, sizeof meters.has_lost_thread);
    forget_the_gone();
    th_ids_add(&meters.accounted, gettid());
    pthread_mutex_unlock(&lock);
    return status;
}

void th_thread_meters_join(void) {
    pthread_mutex_lock(&lock);
    if (!self && (self = add_member(gettid(), PROGRAM)) && meters.is_counting) {
        open_meter(self);
        take_reading(self, false);
    }
    pthread_mutex_unlock(&lock);
}

void th_thread_meters_leave(bool waits_for_it) {
    if (!self)
        return;
    struct th_stamp now = stamp_if_timed();
    pthread_mutex_lock(&lock);
    take_reading(self, true);
    if (self->has_started_run)
        tr_ask(TR_SWAP_MODELS, 0);
    if (meters.is_counting && waits_for_it && now.ns > meters.end.ns)
        meters.end = now;
    add_up(self);
    th_ids_add(&meters.accounted, self->tid);
    remove_member(self);
    self = NULL;
    pthread_mutex_unlock(&lock);
}

/* The caller's own reading is the nearest to the run, so that it leaves out the work of the others.
 */
void th_thread_meters_start(void) {
    struct member *member;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (member, &meters.members, link)
        open_meter(member);
    add_new_threads();
    LIST_FOREACH (member, &meters.members, link)
        if (member != self)
            take_reading(member, false);
    meters.is_counting = true;
    if (self && !self->has_started_run) {
        self->has_started_run = true;
        tr_ask(TR_SWAP_MODELS, 0);
    }
    tr_ask(TR_SWEEP_ALL, (uintptr_t)&meters.sweep);
    if (self)
        take_reading(self, false);
    meters.start = meters.end = stamp_if_timed();
    pthread_mutex_unlock(&lock);
}

static void read_last(void) {
    struct member *member;
    if (self)
        take_reading(self, true);
    LIST_FOREACH (member, &meters.members, link) {
        if (member != self)
            take_reading(member, true);
    }
    LIST_FOREACH (member, &meters.members, link)
        add_up(member);
    add_new_threads();
    for (struct member *next = LIST_FIRST(&meters.members); (member = next);) {
        next = LIST_NEXT(member, link);
        take_reading(member, true);
        add_up(member);
        if (member->group != PROGRAM)
            remove_member(member);
    }
}

void th_thread_meters_stop(bool is_now) {
    struct th_stamp now = stamp_if_timed();
    pthread_mutex_lock(&lock);
    if (meters.is_counting) {
        meters.end = is_now && now.ns > meters.end.ns ? now : meters.end;
        read_last();
        if (meters.lacks_member)
            make_unavailable(PROGRAM, "there was no memory to count one of the threads");
    }
    meters.is_counting = false;
    pthread_mutex_unlock(&lock);
}

/* Elapsed time and peak memory are the whole run's, so only the program has them. */
static struct th_figures counts_of(struct th_arena *arena, size_t group) {
    struct th_count counts[MAX_EVENTS];
    size_t total = 0;
    for (size_t i = 0; i < meters.events.count; i++) {
        const struct th_event *event = &meters.events.each[i];
        struct th_count count = th_sum_result(&meters.totals[group][i].sum);
        bool is_wall = event->quantity == QUANTITY_WALL_TIME;
        bool is_clock = is_wall || event->quantity == QUANTITY_TICKS;
        if (!count.name || (group != PROGRAM && (is_clock || count.is_level)))
            continue;
        if (is_clock)
            count = (struct th_count){event->name, "", ORIGIN_CLOCK, event->unit,
                                      .value = is_wall ? meters.end.ns - meters.start.ns
                                                       : meters.end.ticks - meters.start.ticks};
        if (group != PROGRAM && meters.has_lost_thread[group] && !*count.note)
            count.note = "it leaves out a thread that ended within the run";
        counts[total++] = count;
    }
    return th_figures_of(arena, counts, total);
}

struct th_run th_thread_meters_figures(struct th_arena *arena) {
    pthread_mutex_lock(&lock);
    struct th_run run = {.counts = counts_of(arena, PROGRAM)};
    TH_RESERVE(arena, run.jvm, THREAD_GROUPS);
    for (size_t group = 0; group < THREAD_GROUPS; group++)
        if (meters.totals[group][0].sum.count.name)
            TH_APPEND(arena, run.jvm,
                      {meters.groups[group].name, .counts = counts_of(arena, group)});
    pthread_mutex_unlock(&lock);
    return run;
}
