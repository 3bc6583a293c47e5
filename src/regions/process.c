#include "regions/process.h"

#include "base/error.h"
#include "base/text.h"
#include "base/uncounted.h"
#include "regions/store.h"
#include "translator.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <unistd.h>

/* ---- Names ---- */

/* Open addressing, at most half full. An outgrown table stays, for those still reading it. */
struct table {
    size_t mask;
    const struct th_name *slots[];
};

static struct table *table;
static struct th_region_arena arena;
static uint32_t name_count;

static uint64_t mix(uint64_t hash, uint64_t word) {
    __uint128_t product = (__uint128_t)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_of(const char *text, size_t length) {
    uint64_t hash = length, word = 0;
    for (; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; length > 0; length--)
        word = word << 8 | (unsigned char)*text++;
    return mix(hash, word);
}

const struct th_name *th_name_find(const char *text) {
    const struct table *names = ACQUIRE(table);
    if (!names)
        return NULL;
    size_t length = strlen(text);
    uint64_t hash = hash_of(text, length);
    for (size_t slot = hash;; slot++) {
        const struct th_name *name = ACQUIRE(names->slots[slot & names->mask]);
        if (!name ||
            (name->hash == hash && name->length == length && memcmp(name->text, text, length) == 0))
            return name;
    }
}

static void *allocate(size_t bytes) {
    void *piece = th_region_arena_take(&arena, bytes, sizeof(uint64_t));
    if (!piece && th_region_arena_grow(&arena, bytes))
        piece = th_region_arena_take(&arena, bytes, sizeof(uint64_t));
    return piece;
}

static void insert(struct table *names, const struct th_name *name) {
    assert(name_count <= (names->mask + 1) / 2); /* so a search ends */
    size_t slot = name->hash;
    while (names->slots[slot & names->mask])
        slot++;
    PUBLISH(names->slots[slot & names->mask], name);
}

static bool make_room(void) {
    size_t slots = table ? table->mask + 1 : 0, larger_slots = MAX(2 * slots, 256);
    if (name_count < slots / 2)
        return true;
    struct table *larger = allocate(sizeof *larger + larger_slots * sizeof(void *));
    if (!larger)
        return false;
    larger->mask = larger_slots - 1;
    for (size_t i = 0; i < slots; i++)
        if (table->slots[i])
            insert(larger, table->slots[i]);
    PUBLISH(table, larger);
    return true;
}

const struct th_name *th_name_add(const char *text) {
    const struct th_name *known = th_name_find(text);
    if (known)
        return known;
    size_t length = strlen(text);
    struct th_name *name = make_room() ? allocate(sizeof *name + length + 1) : NULL;
    if (!name)
        return NULL;
    *name = (struct th_name){hash_of(text, length), ++name_count, (uint32_t)length};
    memcpy(name->text, text, length + 1);
    insert(table, name);
    return name;
}

/* ---- Threads ---- */

/* Ended threads keep their own rows up to this many. After that, new threads add to the rows of
 * ended ones, so that a program with a thread for each request does not grow without end. */
enum { ENDED_THREADS_KEPT = 256 };

struct th_thread th_no_thread = {.quick_since = NEVER_QUICK};
struct th_thread th_busy_thread = {.quick_since = NEVER_QUICK};
FAST_THREAD_LOCAL struct th_thread *th_self = &th_no_thread;

/* The ids of the regions that were open when this thread forked. */
static __thread struct th_pages inherited;
static __thread size_t inherited_count, count_at_fork;

static pthread_key_t thread_key;

/* Held while events are parsed, which calls malloc(): so never under th_regions_lock(). */
static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
static struct th_events events;
static bool asks_for_ticks;

/* Under th_regions_lock(). */
static struct {
    struct th_process_log *log;
    struct th_thread_log **threads_end;
    struct th_thread *spares;
    size_t ended_threads;
    const struct th_layout *last_layout;
} process;

/* Leak checkers do not look in the store. Without this list, under th_regions_lock(), they would
 * fail the measured program for the meters of threads that are still running or did not fork. */
struct listed_meter {
    struct th_meter meter;
    LIST_ENTRY(listed_meter) link;
};
static LIST_HEAD(, listed_meter) meters;

struct th_own_work th_own_work_begin(void) {
    struct th_own_work work = {.thread = th_self, .saved_errno = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &work.cancel_state);
    th_self = &th_busy_thread;
    return work;
}

void th_own_work_end(const struct th_own_work *work) {
    assert(th_self == &th_busy_thread || th_self == &th_no_thread); /* the second after fork */
    th_self = work->thread;
    pthread_setcancelstate(work->cancel_state, NULL);
    errno = work->saved_errno;
}

struct th_process_log *th_process_log(void) {
    return ACQUIRE(process.log);
}

/* NULL when there are no events, or they cannot be counted. */
static struct th_meter *open_meter(void) {
    if (events.count == 0)
        return NULL;
    struct listed_meter *listed = calloc(1, sizeof *listed);
    const struct th_target target = {.kind = TARGET_THREAD, .is_timed = true};
    const tallyho_counters_options options = th_store_options();
    int status = listed ? th_meter_open(&listed->meter, &events, &target, &options) : FAIL_MEMORY();
    th_regions_lock();
    if (status == 0)
        LIST_INSERT_HEAD(&meters, listed, link);
    else if (!process.log->warning[0])
        snprintf(process.log->warning, sizeof process.log->warning,
                 "regions have only their times: %s", tallyho_error());
    th_regions_unlock();
    if (status == 0)
        return &listed->meter;
    free(listed);
    return NULL;
}

static void close_meter(struct th_meter *meter) {
    if (!meter)
        return;
    struct listed_meter *listed = (struct listed_meter *)meter;
    th_meter_close(meter);
    th_regions_lock();
    LIST_REMOVE(listed, link);
    th_regions_unlock();
    free(listed);
}

void th_process_note_translation(void) {
    struct th_process_log *log = th_process_log();
    if (log && (tr_own_context() || th_translator_has_run()))
        STORE(log->is_translated, true);
}

static void release_thread(struct th_thread *thread, bool is_spare) {
    close_meter(thread->meter);
    th_pages_free(&thread->frame_pages);
    if (!is_spare)
        th_pages_free(&thread->record_pages);
}

static UNCOUNTED void end_thread(void *unused) {
    (void)unused;
    struct th_own_work work = th_own_work_begin();
    struct th_thread *thread = work.thread;
    if (th_thread_is_real(thread)) {
        th_thread_catch_up(thread);
        while (th_thread_depth(thread) > 0)
            th_thread_cut_short(thread);
        bool is_spare =
            __atomic_add_fetch(&process.ended_threads, 1, __ATOMIC_RELAXED) > ENDED_THREADS_KEPT;
        release_thread(thread, is_spare);
        th_regions_lock();
        thread->next_spare = process.spares;
        process.spares = is_spare ? thread : process.spares;
        th_regions_unlock();
    }
    work.thread = &th_no_thread;
    th_own_work_end(&work);
}

/* The child cannot look for itself: under `tallyho stat` its parent is still writing there. */
static UNCOUNTED void before_fork(void) {
    size_t depth = th_thread_is_real(th_self) ? th_thread_depth(th_self) : 0;
    count_at_fork = inherited_count;
    if (depth > 0 && th_pages_reserve(&inherited, (inherited_count + depth) * sizeof(uint32_t)))
        for (const struct th_frame *frame = th_self->top - depth + 1; depth--; frame++)
            ((uint32_t *)inherited.start)[count_at_fork++] = frame->id;
    th_regions_lock();
}

/* The child starts a store of its own at its first probe. */
static UNCOUNTED void after_fork_in_child(void) {
    inherited_count = count_at_fork;
    th_self = &th_no_thread;
    memset(&process, 0, sizeof process);
    pthread_mutex_init(&start_lock, NULL);
    th_regions_unlock();
}

bool th_process_has_inherited(void) {
    return inherited_count > 0;
}

bool th_process_end_inherited(uint32_t id) {
    for (size_t i = inherited_count; i-- > 0;) {
        if (((uint32_t *)inherited.start)[i] == id) {
            inherited_count = i;
            return true;
        }
    }
    return false;
}

static void set_up_once(void) {
    pthread_key_create(&thread_key, end_thread);
    pthread_atfork(before_fork, th_regions_unlock, after_fork_in_child);
}

/* Every region has its time already. */
static void drop_clock_events(void) {
    size_t kept = 0;
    for (size_t i = 0; i < events.count; i++)
        if (events.each[i].quantity == QUANTITY_TICKS)
            STORE(asks_for_ticks, true);
        else if (events.each[i].quantity != QUANTITY_WALL_TIME)
            events.each[kept++] = events.each[i];
    events.count = kept;
}

bool th_process_asks_for_ticks(void) {
    return LOAD(asks_for_ticks);
}

/* A list with a fault in it adds nothing. */
static int add_events(const char *list) {
    size_t count_before = events.count;
    int status = th_events_add(&events, list, false);
    if (status < 0)
        events.count = count_before;
    drop_clock_events();
    return status;
}

int th_process_add_events(const char *list) {
    pthread_mutex_lock(&start_lock);
    int status = th_process_log()
                     ? FAIL(EBUSY, "events must be added to regions before the first one begins")
                     : add_events(list);
    pthread_mutex_unlock(&start_lock);
    return status;
}

/* The variable, even when it is empty, comes before what `tallyho stat` was asked for. */
static void add_outside_events(struct th_process_log *log) {
    const char *list = secure_getenv("TALLYHO_EVENTS") ?: th_store_wanted_events();
    if (*list && add_events(list) < 0)
        snprintf(log->warning, sizeof log->warning, "TALLYHO_EVENTS is ignored: %s",
                 tallyho_error());
}

static int start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up_once);
    struct th_process_log *log = th_store_open(); /* nobody else uses the store until it is done */
    if (!log)
        return FAIL_MEMORY();
    add_outside_events(log);
    STORE(th_cleared_at, 0);
    process.threads_end = &log->threads;
    PUBLISH(process.log, log);
    return 1;
}

int th_process_start(void) {
    pthread_mutex_lock(&start_lock);
    int status = th_process_log() ? 0 : start();
    pthread_mutex_unlock(&start_lock);
    return status;
}

/* Threads nearly always have the same layout, and then share one copy. */
static const struct th_layout *stored_layout(const struct th_layout *layout) {
    size_t size = th_layout_size(layout->event_count);
    if (!process.last_layout || memcmp(process.last_layout, layout, size) != 0) {
        void *copy = th_store_allocate(size);
        process.last_layout = copy ? memcpy(copy, layout, size) : NULL;
    }
    return process.last_layout;
}

static struct th_thread *take_spare(const struct th_layout *layout) {
    struct th_thread *thread = process.spares;
    if (!thread || thread->log.layout != layout)
        return NULL;
    assert(!thread->frame_pages.start && thread->log.calls.dropped_open == 0); /* it has ended */
    process.spares = thread->next_spare;
    ADD(thread->log.calls.later_threads, 1);
    return thread;
}

static struct th_thread *new_thread(const struct th_layout *layout, bool is_listed) {
    struct th_thread *thread = th_store_allocate(sizeof *thread);
    uint64_t *words =
        th_store_allocate((2 * (layout ? layout->word_count : 0) + 1) * sizeof *words);
    if (!thread || !words)
        return NULL;
    thread->words = words;
    thread->log.last_words = words + (layout ? layout->word_count : 0);
    thread->log.layout = layout;
    thread->log.tid = (uint32_t)gettid();
    prctl(PR_GET_NAME, thread->log.name);
    thread->records_end = &thread->log.records;
    thread->writer.limit = process.log->call_limit;
    if (is_listed) {
        assert(!*process.threads_end);
        PUBLISH(*process.threads_end, &thread->log);
        process.threads_end = &thread->log.next;
    }
    return thread;
}

static struct th_thread *start_thread(bool is_listed) {
    struct th_meter *meter = open_meter();
    th_process_note_translation();
    th_regions_lock();
    const struct th_layout *layout = meter ? stored_layout(meter->layout) : NULL;
    struct th_thread *thread =
        (is_listed ? take_spare(layout) : NULL) ?: new_thread(layout, is_listed);
    th_regions_unlock();
    if (thread)
        thread->meter = meter;
    if (thread && th_thread_prepare(thread))
        return thread;
    close_meter(meter);
    return NULL;
}

struct th_thread *th_process_add_thread(void) {
    struct th_thread *thread = start_thread(true);
    pthread_setspecific(thread_key, thread);
    return thread;
}

struct th_thread *th_process_scratch_thread(void) {
    return start_thread(false);
}

void th_process_drop_scratch_thread(struct th_thread *thread) {
    release_thread(thread, false);
}
