/* A set's life, and reading it. */
#include "count/counters.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/uncounted.h"

#include <pthread.h>
#include <stdlib.h>

#define NO_THREAD UINT64_MAX

/* Unlike a thread id this is never reused, and survives fork. 0 until the thread opens a set. */
static FAST_THREAD_LOCAL uint64_t this_thread;

static pthread_mutex_t sets_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tallyho_counters) sets;

ALWAYS_INLINE int check_owner(const tallyho_counters *counters) {
    if (UNLIKELY(!counters))
        return FAIL(EINVAL, "the set of counters is NULL");
    if (UNLIKELY(counters->owner != this_thread))
        return FAIL(EPERM, "a set of counters is for the thread that opened it; open one on each");
    return 0;
}

bool th_counters_are_ours(const tallyho_counters *counters) {
    return counters && counters->owner == this_thread;
}

ALWAYS_INLINE int update(tallyho_counters *counters) {
    int status = check_owner(counters);
    if (status < 0 || !counters->is_running)
        return status;
    status = th_meter_read(&counters->meter, counters->raw);
    if (status == 0)
        th_words_subtract(counters->meter.layout, counters->progress, counters->raw,
                          counters->origin);
    return status;
}

int th_counters_update(tallyho_counters *counters) {
    return update(counters);
}

/* Makes progress go on from where it stands, whatever the sources read now. */
static int resume(tallyho_counters *counters) {
    int status = th_meter_read(&counters->meter, counters->raw);
    th_words_subtract(counters->meter.layout, counters->origin, counters->raw, counters->progress);
    return status;
}

static UNCOUNTED void before_fork(void) {
    int saved_errno = errno;
    pthread_mutex_lock(&sets_lock);
    tallyho_counters *counters;
    LIST_FOREACH (counters, &sets, link)
        if (counters->owner == this_thread)
            th_counters_update(counters);
    errno = saved_errno;
}

static UNCOUNTED void after_fork_in_parent(void) {
    pthread_mutex_unlock(&sets_lock);
}

/* Done at once, so that the child's first read includes all that it has done. A set that cannot be
 * reopened fails at that read. */
static UNCOUNTED void after_fork_in_child(void) {
    int saved_errno = errno;
    tallyho_counters *counters;
    LIST_FOREACH (counters, &sets, link) {
        bool is_ours = counters->owner == this_thread;
        counters->quick_owner = NO_THREAD;
        th_meter_after_fork(&counters->meter, is_ours);
        if (is_ours && counters->is_running)
            resume(counters);
        else if (is_ours)
            th_meter_enable(&counters->meter, false);
    }
    pthread_mutex_unlock(&sets_lock);
    errno = saved_errno;
}

static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void add_to_list(tallyho_counters *counters) {
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    static uint64_t threads_seen;
    pthread_once(&watching, watch_forks);
    pthread_mutex_lock(&sets_lock);
    counters->owner = this_thread = this_thread ?: ++threads_seen;
    LIST_INSERT_HEAD(&sets, counters, link);
    pthread_mutex_unlock(&sets_lock);
}

static int check_available(const struct th_layout *layout) {
    for (size_t i = 0; i < layout->event_count; i++)
        if (layout->formulas[i].origin == ORIGIN_UNAVAILABLE)
            return FAIL(EOPNOTSUPP, "cannot count %s: %s", layout->formulas[i].name,
                        layout->formulas[i].note);
    return 0;
}

static bool is_one_counter_each(const struct th_layout *layout) {
    for (size_t i = 0; i < layout->event_count; i++) {
        const struct th_formula *formula = &layout->formulas[i];
        if (formula->origin != ORIGIN_HARDWARE || formula->term_count != 1 ||
            formula->terms[0].weight != 1)
            return false;
    }
    return true;
}

static int allocate_words(tallyho_counters *counters) {
    const struct th_layout *layout = counters->meter.layout;
    size_t words = layout->word_count;
    counters->raw = calloc(4 * words + th_totals_memory(layout), sizeof *counters->raw);
    if (!counters->raw)
        return FAIL_MEMORY();
    counters->origin = counters->raw + words;
    counters->progress = counters->raw + 2 * words;
    counters->mark = counters->raw + 3 * words;
    th_totals_init(&counters->totals, layout, counters->raw + 4 * words);
    counters->later_shortcuts = layout->event_count - 1;
    counters->may_be_quick = is_one_counter_each(layout);
    return 0;
}

static int create(tallyho_counters **result, const struct th_events *events,
                  const struct th_target *target, const tallyho_counters_options *options) {
    tallyho_counters *counters =
        calloc(1, sizeof *counters + events->count * sizeof(struct th_shortcut));
    if (!counters)
        return FAIL_MEMORY();
    counters->quick_owner = NO_THREAD;
    struct th_meter meter;
    int status = th_meter_open(&meter, events, target, options);
    counters->meter = meter;
    add_to_list(counters);
    if (status == 0 && !options->allow_unavailable)
        status = check_available(meter.layout);
    status = status ?: allocate_words(counters);
    if (status < 0)
        tallyho_counters_close(counters);
    else
        *result = counters;
    return status;
}

UNCOUNTED int th_counters_open_on(tallyho_counters **counters, const char *events,
                                  const struct th_target *target,
                                  const tallyho_counters_options *options) {
    if (counters)
        *counters = NULL;
    if (!counters || !events)
        return FAIL(EINVAL, "tallyho_counters_open needs a place for the set and a list of events");
    tallyho_counters_options settled;
    struct th_events list = {0};
    int status = th_sized_import(&settled, sizeof settled, options)
                     ?: th_events_add(&list, events, true)
                     ?: create(counters, &list, target, &settled);
    th_events_free(&list);
    if (status < 0)
        return status;
    /* Starting comes last, to keep our own work out of the counts. */
    status = settled.start_stopped ? th_meter_enable(&(*counters)->meter, false)
                                   : tallyho_counters_start(*counters);
    if (status < 0) {
        tallyho_counters_close(*counters);
        *counters = NULL;
    }
    return status;
}

UNCOUNTED int tallyho_counters_open(tallyho_counters **counters, const char *events,
                                    const tallyho_counters_options *options) {
    return th_counters_open_on(counters, events, &(struct th_target){.kind = TARGET_THREAD},
                               options);
}

UNCOUNTED void tallyho_counters_close(tallyho_counters *counters) {
    if (!counters)
        return;
    pthread_mutex_lock(&sets_lock);
    LIST_REMOVE(counters, link);
    pthread_mutex_unlock(&sets_lock);
    th_meter_close(&counters->meter);
    free(counters->raw);
    free(counters);
}

/* Folds all that separates a register from its event's total into the shortcut's offset. */
static bool make_shortcuts(tallyho_counters *counters, const uint64_t *values) {
    const struct th_layout *layout = counters->meter.layout;
    for (size_t i = 0; i < layout->event_count; i++) {
        size_t word = layout->formulas[i].terms[0].word;
        if (!th_meter_shortcut(&counters->meter, word, &counters->shortcuts[i]))
            return false;
        counters->shortcuts[i].offset += values[i] - counters->raw[word];
    }
    return true;
}

static __attribute__((noinline)) int read_sources(tallyho_counters *counters, uint64_t *values) {
    int status = th_counters_update(counters);
    if (status < 0)
        return status;
    counters->quick_owner = NO_THREAD;
    if (th_totals_update(&counters->totals, counters->progress, values) && counters->may_be_quick &&
        counters->is_running && make_shortcuts(counters, values))
        counters->quick_owner = counters->owner;
    return 0;
}

static __attribute__((noinline)) int read_later_shortcuts(tallyho_counters *counters,
                                                          uint64_t *values) {
    for (size_t i = 1; i <= counters->later_shortcuts; i++)
        if (UNLIKELY(!th_shortcut_read(&counters->shortcuts[i], &values[i])))
            return read_sources(counters, values);
    return 0;
}

/* The first event is kept out of the loop, which makes a set of one cheaper to read. */
UNCOUNTED int tallyho_counters_read(tallyho_counters *counters, uint64_t *values) {
    if (UNLIKELY(!counters || counters->quick_owner != this_thread ||
                 !th_shortcut_read(&counters->shortcuts[0], &values[0])))
        return read_sources(counters, values);
    return counters->later_shortcuts ? read_later_shortcuts(counters, values) : 0;
}

UNCOUNTED int tallyho_counters_difference(tallyho_counters *counters, uint64_t *values) {
    int status = update(counters);
    if (status < 0)
        return status;
    const struct th_layout *layout = counters->meter.layout;
    th_words_subtract(layout, counters->mark, counters->progress, counters->mark);
    th_layout_values(layout, counters->mark, values);
    memcpy(counters->mark, counters->progress, layout->word_count * sizeof *counters->mark);
    return 0;
}

UNCOUNTED int tallyho_counters_start(tallyho_counters *counters) {
    int status = check_owner(counters);
    if (status < 0 || counters->is_running)
        return status;
    status = th_meter_enable(&counters->meter, true) ?: resume(counters);
    counters->is_running = status == 0;
    return status;
}

UNCOUNTED int tallyho_counters_stop(tallyho_counters *counters) {
    int status = th_counters_update(counters);
    if (status < 0 || !counters->is_running)
        return status;
    counters->is_running = false;
    counters->quick_owner = NO_THREAD;
    return th_meter_enable(&counters->meter, false);
}

UNCOUNTED int tallyho_counters_reset(tallyho_counters *counters) {
    int status = th_counters_update(counters);
    if (status < 0)
        return status;
    counters->quick_owner = NO_THREAD;
    th_totals_reset(&counters->totals, counters->progress);
    memcpy(counters->mark, counters->progress,
           counters->meter.layout->word_count * sizeof *counters->mark);
    return 0;
}
