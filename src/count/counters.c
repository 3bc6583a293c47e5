#include "count/counters.h"

#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "base/uncounted.h"
#include "count/events/count.h"
#include "markers.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

/* ---- Totals ---- */

/* A stretch in which a counter ran for less says too little about the time that it missed. */
#define SHORTEST_STRETCH_NS NS_PER_MS

static size_t totals_memory(const struct th_layout *layout) {
    return 5 * (size_t)layout->word_count + 3 * (size_t)layout->event_count;
}

/* How many words of memory totals_init() needs. */
static void totals_init(struct th_totals *totals, const struct th_layout *layout,
                        uint64_t *memory) {
    size_t words = layout->word_count, events = layout->event_count;
    uint64_t *per_event = memory + 5 * words;
    *totals = (struct th_totals){
        .layout = layout,
        .older = {memory, per_event},
        .recent = {memory + words, per_event + events},
        .zero = memory + 2 * words,
        .difference = memory + 3 * words,
        .latest = memory + 4 * words,
        .highest = per_event + 2 * events,
    };
}

static void totals_reset(struct th_totals *totals, const uint64_t *words) {
    for (size_t i = 0; i < totals->layout->word_count; i++)
        totals->zero[i] = totals->latest[i] = totals->older.words[i] = totals->recent.words[i] =
            words[i];
    for (size_t i = 0; i < totals->layout->event_count; i++)
        totals->highest[i] = totals->older.totals[i] = totals->recent.totals[i] = 0;
}

/* One event's count since the last reset, as a single stretch. */
static struct th_count totals_count(struct th_totals *totals, const uint64_t *words, size_t event) {
    th_words_since(totals->layout, totals->difference, words, totals->zero);
    return th_layout_count(totals->layout, event, totals->difference);
}

/* Ends the current stretch if every event has run long enough in it. */
static bool pass_milestone(struct th_totals *totals, const uint64_t *words) {
    const struct th_layout *layout = totals->layout;
    th_words_subtract(layout, totals->difference, words, totals->recent.words);
    for (size_t i = 0; i < layout->event_count; i++)
        if (layout->formulas[i].origin == ORIGIN_HARDWARE &&
            th_layout_count(layout, i, totals->difference).running_ns < SHORTEST_STRETCH_NS)
            return false;
    struct th_milestone next = totals->older;
    for (size_t i = 0; i < layout->event_count; i++)
        next.totals[i] =
            totals->recent.totals[i] + th_layout_count(layout, i, totals->difference).value;
    memcpy(next.words, words, layout->word_count * sizeof *words);
    totals->older = totals->recent;
    totals->recent = next;
    return true;
}

/* Between milestones, the current stretch is scaled together with the one before it. */
static void scale_by_stretch(struct th_totals *totals, const uint64_t *words, uint64_t *values) {
    const struct th_layout *layout = totals->layout;
    const struct th_milestone *from =
        pass_milestone(totals, words) ? &totals->recent : &totals->older;
    th_words_subtract(layout, totals->difference, words, from->words);
    for (size_t i = 0; i < layout->event_count; i++) {
        if (layout->formulas[i].origin != ORIGIN_HARDWARE || values[i] == TALLYHO_UNAVAILABLE)
            continue;
        values[i] = from->totals[i] + th_layout_count(layout, i, totals->difference).value;
    }
}

static void estimate_by_stretch(struct th_totals *totals, const uint64_t *words, uint64_t *values) {
    const struct th_layout *layout = totals->layout;
    th_words_subtract(layout, totals->difference, words, totals->latest);
    memcpy(totals->latest, words, layout->word_count * sizeof *words);
    for (size_t i = 0; i < layout->event_count; i++)
        if (layout->formulas[i].origin == ORIGIN_ESTIMATED)
            values[i] = totals->highest[i] + th_layout_count(layout, i, totals->difference).value;
}

/* An estimate may prove too high, and misses may be counted a moment after their accesses. Returns
 * whether no total had to be held up. */
static bool keep_from_falling(struct th_totals *totals, uint64_t *values) {
    bool is_untouched = true;
    for (size_t i = 0; i < totals->layout->event_count; i++) {
        if (values[i] == TALLYHO_UNAVAILABLE)
            continue;
        is_untouched &= values[i] >= totals->highest[i];
        values[i] = totals->highest[i] = MAX(totals->highest[i], values[i]);
    }
    return is_untouched;
}

/* Totals at the reading `words`. Returns whether they are all plain counts, with no time missed. */
static bool totals_update(struct th_totals *totals, const uint64_t *words, uint64_t *values) {
    const struct th_layout *layout = totals->layout;
    bool is_plain = true, has_hardware = false;
    th_words_since(layout, totals->difference, words, totals->zero);
    for (size_t i = 0; i < layout->event_count; i++) {
        struct th_count count = th_layout_count(layout, i, totals->difference);
        values[i] = count.origin == ORIGIN_UNAVAILABLE ? TALLYHO_UNAVAILABLE : count.value;
        is_plain &= count.running_ns == count.enabled_ns;
        has_hardware |= count.origin == ORIGIN_HARDWARE;
    }
    if (!is_plain)
        scale_by_stretch(totals, words, values);
    else if (has_hardware)
        pass_milestone(totals, words);
    if (layout->timing.cpu != NO_WORD)
        estimate_by_stretch(totals, words, values);
    return keep_from_falling(totals, values) && is_plain;
}

/* ---- Sets ----
 * A set's life, and reading it. */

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

static void raise_high(uint64_t *high, uint64_t to) {
    *high = (int64_t)to > (int64_t)*high ? to : *high;
}

/* Hands the heap's latest high on to all that differences are taken from. A copy of `progress` then
 * starts with none above its level. */
static __attribute__((noinline)) void hand_on_high(tallyho_counters *counters, size_t heap) {
    uint64_t high = counters->progress[heap + HEAP_HIGH];
    raise_high(&counters->totals.zero[heap + HEAP_HIGH], high);
    raise_high(&counters->mark[heap + HEAP_HIGH], high);
    struct th_counters_mark *mark;
    LIST_FOREACH (mark, &counters->other_marks, link)
        raise_high(&mark->words[heap + HEAP_HIGH], high);
    counters->progress[heap + HEAP_HIGH] = counters->progress[heap + HEAP_LEVEL];
}

void th_counters_mark_add(tallyho_counters *counters, struct th_counters_mark *mark) {
    if (counters->meter.layout->heap != NO_WORD)
        LIST_INSERT_HEAD(&counters->other_marks, mark, link);
}

void th_counters_mark_remove(struct th_counters_mark *mark) {
    if (mark->link.le_prev)
        LIST_REMOVE(mark, link);
    mark->link.le_prev = NULL;
}

ALWAYS_INLINE int update(tallyho_counters *counters) {
    int status = check_owner(counters);
    if (status < 0 || !counters->is_running)
        return status;
    status = th_meter_read(&counters->meter, counters->raw);
    if (status < 0)
        return status;
    const struct th_layout *layout = counters->meter.layout;
    th_words_subtract(layout, counters->progress, counters->raw, counters->origin);
    if (UNLIKELY(layout->heap != NO_WORD))
        hand_on_high(counters, layout->heap);
    return 0;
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
    counters->raw = calloc(4 * words + totals_memory(layout), sizeof *counters->raw);
    if (!counters->raw)
        return FAIL_MEMORY();
    counters->origin = counters->raw + words;
    counters->progress = counters->raw + 2 * words;
    counters->mark = counters->raw + 3 * words;
    totals_init(&counters->totals, layout, counters->raw + 4 * words);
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
    while (!LIST_EMPTY(&counters->other_marks))
        th_counters_mark_remove(LIST_FIRST(&counters->other_marks));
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
    if (totals_update(&counters->totals, counters->progress, values) && counters->may_be_quick &&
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
    th_words_since(layout, counters->mark, counters->progress, counters->mark);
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
    totals_reset(&counters->totals, counters->progress);
    memcpy(counters->mark, counters->progress,
           counters->meter.layout->word_count * sizeof *counters->mark);
    return 0;
}

/* ---- Descriptions ----
 * What a set can say about itself. */

UNCOUNTED size_t tallyho_counters_size(const tallyho_counters *counters) {
    return counters ? counters->meter.layout->event_count : 0;
}

UNCOUNTED int tallyho_counters_describe(tallyho_counters *counters, size_t index,
                                        tallyho_event_info *info) {
    int status = th_counters_update(counters);
    if (status < 0)
        return status;
    if (index >= tallyho_counters_size(counters))
        return FAIL(ERANGE, "there is no event number %zu in a set of %zu", index,
                    tallyho_counters_size(counters));
    struct th_count count = totals_count(&counters->totals, counters->progress, index);
    tallyho_event_info ours = {
        .name = count.name,
        .source = th_origin_name(count.origin),
        .unit = th_unit_name(count.unit),
        .note = count.note,
        .coverage = th_count_coverage(&count),
        .under_translation = count.is_under_translation ||
                             (tr_own_context() && th_origin_feels_translation(count.origin)),
    };
    return th_sized_export(info, &ours, sizeof ours);
}

static int find_metric(const char *name, const struct th_metric **found) {
    struct th_nearest nearest = {.typed = name};
    for (*found = th_metrics; (*found)->name; ++*found) {
        if (th_same_name(name, (*found)->name))
            return 0;
        th_nearest_offer(&nearest, (*found)->name);
    }
    if (!th_nearest_is_close(&nearest))
        return FAIL(ENOENT, "unknown metric \"%s\"; `tallyho list -v` shows them all", name);
    return FAIL(ENOENT, "unknown metric \"%s\"; the nearest is \"%s\"", name, nearest.best);
}

/* The caller's values may be of any stretch, so all of the set's time stands for that. */
static double own_share(const tallyho_counters *counters, size_t index) {
    if (counters->meter.layout->timing.costs == NO_WORD || !th_counters_are_ours(counters))
        return 0;
    struct th_count count = th_layout_count(counters->meter.layout, index, counters->progress);
    return (double)count.own_cost / (double)MAX(count.value, 1);
}

UNCOUNTED int tallyho_counters_metric(const tallyho_counters *counters, const char *metric,
                                      const uint64_t *values, double *result) {
    if (!counters || !metric || !values || !result)
        return FAIL(EINVAL, "tallyho_counters_metric takes no NULL argument");
    const struct th_metric *found;
    int status = find_metric(metric, &found);
    if (status < 0)
        return status;

    const struct th_layout *layout = counters->meter.layout;
    struct th_count counts[MAX_EVENTS];
    for (size_t i = 0; i < layout->event_count; i++) {
        const struct th_formula *formula = &layout->formulas[i];
        /* The caller may have a value from elsewhere for an event that this set lacks. */
        enum th_origin origin = formula->origin == ORIGIN_MODELLED ? ORIGIN_MODELLED : ORIGIN_CLOCK;
        counts[i] = (struct th_count){
            .name = formula->name,
            .origin = values[i] == TALLYHO_UNAVAILABLE ? ORIGIN_UNAVAILABLE : origin,
            .value = values[i],
            .own_cost = (uint64_t)((double)values[i] * own_share(counters, i)),
        };
    }
    if (th_metric_mixes_model_and_machine(found, counts, layout->event_count))
        return FAIL(ENODATA, "there is no %s, because %s is modelled and %s is not", found->name,
                    found->numerator[0], found->denominator);
    struct th_ratio ratio;
    if (!th_metric_estimate(found, counts, layout->event_count, &ratio))
        return FAIL(ENODATA, "%s needs a count of %s, and one of %s that is above 0", found->name,
                    found->numerator[0], found->denominator);
    *result = ratio.value;
    return 0;
}

static void dump_event(tallyho_counters *counters, size_t index, FILE *stream) {
    const struct th_formula *formula = &counters->meter.layout->formulas[index];
    struct th_count count = totals_count(&counters->totals, counters->progress, index);
    fprintf(stream, "event %zu: ", index);
    th_put_visible(count.name, stream);
    fprintf(stream, ", %s", th_origin_name(count.origin));
    if (count.origin != ORIGIN_UNAVAILABLE)
        fprintf(stream, ", total %" PRIu64 ", coverage %u%%, from", count.value,
                (unsigned)(100 * th_count_coverage(&count)));
    for (size_t i = 0; i < formula->term_count; i++)
        fprintf(stream, " %+d * word %u", formula->terms[i].weight, formula->terms[i].word);
    fprintf(stream, "%s%s\n", *count.note ? "; " : "", count.note);
}

UNCOUNTED int tallyho_counters_dump(tallyho_counters *counters, FILE *stream) {
    int status = th_counters_update(counters);
    if (!th_counters_are_ours(counters))
        return status;
    if (!stream)
        return FAIL(EINVAL, "the stream for the dump is NULL");
    const struct th_layout *layout = counters->meter.layout;
    fprintf(stream, "set: %s, %u events, %u words, read %s\n",
            counters->is_running ? "running" : "stopped", layout->event_count, layout->word_count,
            counters->quick_owner == counters->owner ? "straight from registers" : "from sources");
    if (status < 0)
        fprintf(stream, "failure: %s\n", tallyho_error());
    for (size_t i = 0; i < layout->event_count; i++)
        dump_event(counters, i, stream);
    for (size_t i = 0; i < layout->word_count; i++)
        fprintf(stream, "word %zu: raw %" PRIu64 ", since open %" PRIu64 ", at reset %" PRIu64 "\n",
                i, counters->raw[i], counters->progress[i], counters->totals.zero[i]);
    th_meter_dump(&counters->meter, stream);
    return ferror(stream) ? FAIL(EIO, "cannot write the dump") : 0;
}
