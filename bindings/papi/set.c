#include "set.h"

#include "base/text.h"
#include "codes.h"
#include "count/counters.h"
#include "library.h"
#include "markers.h"
#include "overflow.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* ---- Sets ----
 * Making, filling and ending event sets. */

struct th_papi_set *th_papi_sets[PAPI_MOST_SETS];
static int handles_used; /* no set has a handle from here up */

int th_papi_set_get(int handle, struct th_papi_set **set) {
    *set = th_papi_set_find(handle);
    return *set ? PAPI_OK : th_papi_fail(PAPI_ENOEVST);
}

int th_papi_set_get_stopped(int handle, struct th_papi_set **set) {
    return th_papi_set_get(handle, set) ?: (*set)->is_running ? th_papi_fail(PAPI_EISRUN) : PAPI_OK;
}

int th_papi_set_place(const struct th_papi_set *set, int code) {
    for (int i = 0; i < set->spec.count; i++)
        if (set->spec.codes[i] == code)
            return i;
    return -1;
}

void th_papi_set_bind(struct th_papi_set *set) {
    if (!set->has_component)
        set->spec.domain = th_papi_default_domain();
    set->has_component = true;
}

static void close_counters(struct th_papi_set *set) {
    tallyho_counters *counters = set->counters;
    set->counters = NULL;
    tallyho_counters_close(counters);
}

static void take_spec(struct th_papi_set *set, const struct th_papi_spec *spec) {
    close_counters(set);
    set->quick_restarts = 0;
    set->spec = *spec;
    memset(set->base, 0, sizeof set->base);
}

int th_papi_set_change(struct th_papi_set *set, const struct th_papi_spec *spec) {
    struct th_forecast forecast = {0};
    if (spec->count > 0 && th_papi_forecast(spec, &forecast) < 0)
        return th_papi_fail_because(spec->count > set->spec.count ? PAPI_ENOEVNT : PAPI_ECMP,
                                    "cannot count %s: %s", forecast.formula.name,
                                    forecast.formula.note);
    if (forecast.takes_turns && !spec->is_multiplexed)
        return th_papi_fail_because(PAPI_ECNFLCT, "the events do not fit on the PMU together; use "
                                                  "fewer, or PAPI_set_multiplex");
    take_spec(set, spec);
    return PAPI_OK;
}

int PAPI_create_eventset(int *handle) {
    int status = th_papi_check_started();
    if (status < 0 || !handle || *handle != PAPI_NULL)
        return status ?: th_papi_fail_because(PAPI_EINVAL, "a new set's handle must be PAPI_NULL");
    struct th_papi_set *set = calloc(1, sizeof *set);
    if (!set)
        return th_papi_fail(PAPI_ENOMEM);
    th_papi_thread();
    th_papi_lock();
    while (set->handle < PAPI_MOST_SETS && th_papi_sets[set->handle])
        set->handle++;
    if (set->handle < PAPI_MOST_SETS) {
        handles_used = MAX(handles_used, set->handle + 1);
        PUBLISH(th_papi_sets[set->handle], set);
        *handle = set->handle;
    }
    th_papi_unlock();
    if (*handle != PAPI_NULL)
        return PAPI_OK;
    free(set);
    return th_papi_fail_because(PAPI_ENOMEM, "there are %d event sets; destroy some",
                                PAPI_MOST_SETS);
}

static void empty(struct th_papi_set *set) {
    th_papi_overflow_cleanup(set);
    take_spec(set, &(struct th_papi_spec){0});
    set->has_component = false;
}

int PAPI_cleanup_eventset(int handle) {
    struct th_papi_set *set;
    int status = th_papi_set_get_stopped(handle, &set);
    if (status == PAPI_OK)
        empty(set);
    return status;
}

static void destroy(int handle) {
    th_papi_lock();
    struct th_papi_set *set = th_papi_sets[handle];
    STORE(th_papi_sets[handle], NULL);
    th_papi_unlock();
    if (set)
        empty(set);
    free(set);
}

int PAPI_destroy_eventset(int *handle) {
    struct th_papi_set *set;
    if (!handle)
        return th_papi_fail(PAPI_EINVAL);
    int status = th_papi_set_get_stopped(*handle, &set);
    if (status < 0 || set->spec.count > 0)
        return status ?: th_papi_fail_because(PAPI_EINVAL, "call PAPI_cleanup_eventset first");
    destroy(*handle);
    *handle = PAPI_NULL;
    return PAPI_OK;
}

void th_papi_sets_end(void) {
    for (int handle = 0; handle < LOAD(handles_used); handle++)
        destroy(handle);
}

int PAPI_add_event(int handle, int code) {
    struct th_papi_set *set;
    int status = th_papi_set_get_stopped(handle, &set);
    if (status < 0 || !(code & PAPI_UE_MASK))
        return status ?: th_papi_fail_because(PAPI_EINVAL, "%#x is no event's code", code);
    if (th_papi_set_place(set, code) >= 0)
        return th_papi_fail_because(PAPI_ECNFLCT, "%s is in the set already", th_papi_symbol(code));
    if (set->spec.count == PAPI_SET_EVENTS)
        return th_papi_fail_because(PAPI_ECOUNT, "a set holds %d events", PAPI_SET_EVENTS);
    th_papi_set_bind(set);
    struct th_papi_spec spec = set->spec;
    spec.codes[spec.count++] = code;
    return th_papi_set_change(set, &spec);
}

int PAPI_remove_event(int handle, int code) {
    struct th_papi_set *set;
    int status = th_papi_set_get_stopped(handle, &set);
    if (status < 0)
        return status;
    int place = th_papi_set_place(set, code);
    if (place < 0)
        return th_papi_fail_because(PAPI_EINVAL, "the event is not in the set");
    th_papi_overflow_remove(set, place);
    struct th_papi_spec spec = set->spec;
    for (spec.count--; place < spec.count; place++)
        spec.codes[place] = spec.codes[place + 1];
    take_spec(set, &spec);
    return PAPI_OK;
}

int PAPI_add_named_event(int handle, const char *name) {
    int code = 0;
    return PAPI_event_name_to_code(name, &code) ?: PAPI_add_event(handle, code);
}

int PAPI_remove_named_event(int handle, const char *name) {
    int code = 0;
    return PAPI_event_name_to_code(name, &code) ?: PAPI_remove_event(handle, code);
}

static int for_each(int (*change)(int, int), int handle, const int *codes, int count) {
    if (!codes || count <= 0)
        return th_papi_fail(PAPI_EINVAL);
    for (int done = 0; done < count; done++) {
        int status = change(handle, codes[done]);
        if (status < 0)
            return done ?: status;
    }
    return PAPI_OK;
}

int PAPI_add_events(int handle, int *codes, int count) {
    return for_each(PAPI_add_event, handle, codes, count);
}

int PAPI_remove_events(int handle, int *codes, int count) {
    return for_each(PAPI_remove_event, handle, codes, count);
}

int PAPI_num_events(int handle) {
    struct th_papi_set *set;
    return th_papi_set_get(handle, &set) ?: set->spec.count;
}

int PAPI_list_events(int handle, int *codes, int *count) {
    struct th_papi_set *set;
    if (!count || *count < 0 || (!codes && *count > 0))
        return th_papi_fail(PAPI_EINVAL);
    int status = th_papi_set_get(handle, &set);
    if (status < 0)
        return status;
    for (int i = 0; i < MIN(*count, set->spec.count); i++)
        codes[i] = set->spec.codes[i];
    *count = *count ? MIN(*count, set->spec.count) : set->spec.count;
    return PAPI_OK;
}

int PAPI_state(int handle, int *state) {
    struct th_papi_set *set;
    int status = th_papi_set_get(handle, &set);
    if (status < 0 || !state)
        return status ?: th_papi_fail(PAPI_EINVAL);
    *state = (set->is_running ? PAPI_RUNNING : PAPI_STOPPED) | th_papi_overflow_state(set) |
             (set->spec.is_multiplexed ? PAPI_MULTIPLEXING : 0) |
             (set->spec.attached ? PAPI_ATTACHED : 0);
    return PAPI_OK;
}

/* ---- Notices ----
 * PAPI's counts are bare numbers, so what to know about them goes to stderr, each thing once. */

#define HOW_TO_HIDE " (TALLYHO_PAPI_QUIET=1 hides this)"

static bool may_tell(void) {
    const char *quiet = th_setting("TALLYHO_PAPI_QUIET");
    return !quiet || strcmp(quiet, "0") == 0;
}

static bool is_from(const tallyho_event_info *info, const char *source) {
    return strcmp(info->source, source) == 0;
}

/* One line covers this event, and the later ones that have the same note. */
static void tell_of_doubt(const struct th_papi_spec *spec, const tallyho_event_info *infos,
                          int first) {
    char symbols[PAPI_SET_EVENTS * (PAPI_MAX_STR_LEN + 2)], *end = symbols;
    int count = 0;
    for (int i = first; i < spec->count; i++)
        if (strcmp(infos[i].note, infos[first].note) == 0 && th_papi_is_first_use(spec->codes[i]))
            end = stpcpy(stpcpy(end, count++ ? ", " : ""), th_papi_symbol(spec->codes[i]));
    if (count > 0 && may_tell())
        th_complain("%s %s %s: %s" HOW_TO_HIDE, symbols, count > 1 ? "are" : "is",
                    infos[first].source, infos[first].note);
}

static void tell_of_translation(int code) {
    static bool has_told;
    if (!__atomic_exchange_n(&has_told, true, __ATOMIC_RELAXED) && may_tell())
        th_complain("%s is taken while the program is translated to count other events, which "
                    "slows it; for a native figure, count it in a set of its own" HOW_TO_HIDE,
                    th_papi_symbol(code));
}

/* For a set whose counters are open. Returns the most that any of them needs. */
static enum th_papi_means tell_of_sources(const struct th_papi_set *set) {
    tallyho_event_info infos[PAPI_SET_EVENTS];
    enum th_papi_means means = MEANS_NATIVE;
    for (int i = 0; i < set->spec.count; i++) {
        infos[i] = (tallyho_event_info){.size = sizeof *infos, .source = "", .note = ""};
        tallyho_counters_describe(set->counters, (size_t)i, &infos[i]);
    }
    for (int i = 0; i < set->spec.count; i++) {
        if (is_from(&infos[i], "translated"))
            means = MAX(means, MEANS_TRANSLATED);
        if (is_from(&infos[i], "modelled"))
            means = MEANS_MODELLED;
        if (is_from(&infos[i], "modelled") || is_from(&infos[i], "estimated"))
            tell_of_doubt(&set->spec, infos, i);
        if (infos[i].under_translation)
            tell_of_translation(set->spec.codes[i]);
    }
    return means;
}

static void tell_of_no_turn(int code) {
    static bool has_told;
    if (!__atomic_exchange_n(&has_told, true, __ATOMIC_RELAXED) && may_tell())
        th_complain("%s has had no turn on the hardware yet, and reads as 0" HOW_TO_HIDE,
                    th_papi_symbol(code));
}

/* ---- Counting ----
 * Starting, reading and stopping a set. */

/* Each return to translation takes a millisecond or two, since all code is translated anew. So a
 * set that is restarted in a tight loop stays translated. A model would stay warm, and so change
 * the counts. */
enum { QUICK_RESTART_NS = 10 * NS_PER_MS, RESTARTS_TO_LINGER = 8 };

static bool should_linger(const struct th_papi_set *set) {
    return set->means == MEANS_TRANSLATED && set->quick_restarts >= RESTARTS_TO_LINGER;
}

static void end_lingering(struct th_papi_thread *thread, const struct th_papi_set *spared) {
    struct th_papi_set *set = th_papi_set_find(thread->lingering - 1);
    if (set && set != spared && !set->is_running && th_counters_are_ours(set->counters))
        close_counters(set);
    thread->lingering = 0;
}

/* The counters of the last run will do, unless they are another thread's, or hardware would now
 * count the translator's instructions. */
static int make_ready(struct th_papi_set *set, struct th_papi_thread *thread) {
    bool is_quick = set->means && tallyho_clock_ns() - set->stopped_ns < QUICK_RESTART_NS;
    set->quick_restarts = is_quick ? MIN(set->quick_restarts + 1, RESTARTS_TO_LINGER) : 0;
    end_lingering(thread, set);
    if (set->counters && (set->means || !tr_own_context()) &&
        tallyho_counters_reset(set->counters) == 0)
        return PAPI_OK;
    close_counters(set);
    int status = th_papi_open(&set->spec, &set->counters);
    set->means = status == PAPI_OK ? tell_of_sources(set) : MEANS_NATIVE;
    return status;
}

/* Closing the counters lets the thread run natively again. */
static void wind_down(struct th_papi_set *set) {
    struct th_papi_thread *thread = th_papi_thread();
    set->is_running = false;
    if (!set->spec.attached)
        thread->runs_a_set = false;
    if (!set->means)
        return;
    if (should_linger(set))
        thread->lingering = set->handle + 1;
    else
        close_counters(set);
    set->stopped_ns = tallyho_clock_ns();
}

int PAPI_start(int handle) {
    struct th_papi_set *set;
    int status = th_papi_set_get_stopped(handle, &set);
    if (status < 0 || set->spec.count == 0)
        return status ?: th_papi_fail_because(PAPI_EINVAL, "the set has no events");
    struct th_papi_thread *thread = th_papi_thread();
    if (thread->runs_a_set && !set->spec.attached)
        return th_papi_fail_because(PAPI_EISRUN, "a thread runs one event set at a time");
    if ((status = make_ready(set, thread)) < 0)
        return status;
    memset(set->base, 0, (size_t)set->spec.count * sizeof *set->base);
    thread->runs_a_set |= !set->spec.attached;
    status = th_papi_overflow_start(set);
    set->is_running = status == PAPI_OK;
    status = status ?: th_papi_status(tallyho_counters_start(set->counters));
    if (status < 0) {
        th_papi_overflow_stop(set);
        wind_down(set);
    }
    return status;
}

/* Programs read a multiplexed set before each event has had a turn, and PAPI gives 0 for those. */
static COLD int give_missing(const struct th_papi_set *set, long long *values, int place) {
    if (!set->spec.is_multiplexed)
        return th_papi_fail_because(PAPI_ECLOST, "others have held the hardware counters");
    tell_of_no_turn(set->spec.codes[place]);
    values[place] = 0;
    return PAPI_OK;
}

static __attribute__((noinline)) int add_bases(const struct th_papi_set *set, long long *values) {
    for (int i = 0; i < set->spec.count; i++) {
        if (UNLIKELY((uint64_t)values[i] == TALLYHO_UNAVAILABLE) &&
            give_missing(set, values, i) < 0)
            return PAPI_ECLOST;
        __builtin_add_overflow(values[i], set->base[i], &values[i]); /* a written count may wrap */
    }
    return PAPI_OK;
}

/* A set of one event, which is the kind that is read in the tightest loops, skips the loop. */
ALWAYS_INLINE int read_running(const struct th_papi_set *set, long long *values) {
    int status = tallyho_counters_read(set->counters, (uint64_t *)values);
    if (UNLIKELY(status != 0))
        return th_papi_status(status);
    if (set->spec.count > 1 || UNLIKELY(values[0] < 0))
        return add_bases(set, values);
    __builtin_add_overflow(values[0], set->base[0], &values[0]);
    return PAPI_OK;
}

static COLD int read_otherwise(int handle, long long *values) {
    struct th_papi_set *set;
    int status = th_papi_set_get(handle, &set);
    if (status < 0 || !values)
        return status ?: th_papi_fail(PAPI_EINVAL);
    memcpy(values, set->base, (size_t)set->spec.count * sizeof *values);
    return PAPI_OK;
}

int PAPI_read(int handle, long long *values) {
    const struct th_papi_set *set = th_papi_set_find(handle);
    if (UNLIKELY(!set || !set->is_running || !values))
        return read_otherwise(handle, values);
    return read_running(set, values);
}

int PAPI_read_ts(int handle, long long *values, long long *cycles) {
    int status = cycles ? PAPI_read(handle, values) : th_papi_fail(PAPI_EINVAL);
    if (status == PAPI_OK)
        *cycles = PAPI_get_real_cyc();
    return status;
}

/* A set whose counts are lost still stops, so that it can be cleaned up. */
int PAPI_stop(int handle, long long *values) {
    struct th_papi_set *set;
    int status = th_papi_set_get(handle, &set);
    if (status < 0 || !set->is_running)
        return status ?: th_papi_fail(PAPI_ENOTRUN);
    int outcome = tallyho_counters_stop(set->counters);
    if (outcome == -EPERM)
        return th_papi_fail_because(PAPI_EPERM, "only the thread that started a set can stop it");
    long long counts[PAPI_SET_EVENTS];
    size_t bytes = (size_t)set->spec.count * sizeof *counts;
    status = th_papi_status(outcome) ?: read_running(set, counts);
    /* The last samples reach their handler now, and it may still read the set. */
    th_papi_overflow_stop(set);
    if (status == PAPI_OK)
        memcpy(set->base, counts, bytes);
    if (status == PAPI_OK && values)
        memcpy(values, counts, bytes);
    wind_down(set);
    if (status < 0)
        close_counters(set);
    return status;
}

/* Moving the base, and not resetting the counters, loses nothing between a read and a reset. */
static int rebase(int handle, long long *sums, const long long *new_counts) {
    struct th_papi_set *set;
    long long counts[PAPI_SET_EVENTS] = {0};
    int status = th_papi_set_get(handle, &set) ?: PAPI_read(handle, counts);
    if (status < 0)
        return status;
    for (int i = 0; i < set->spec.count; i++) {
        set->base[i] += (new_counts ? new_counts[i] : 0) - counts[i];
        if (sums)
            sums[i] += counts[i];
    }
    if (set->is_running && !new_counts)
        th_papi_overflow_reset(set);
    return PAPI_OK;
}

int PAPI_accum(int handle, long long *values) {
    return values ? rebase(handle, values, NULL) : th_papi_fail(PAPI_EINVAL);
}

int PAPI_write(int handle, long long *values) {
    return values ? rebase(handle, NULL, values) : th_papi_fail(PAPI_EINVAL);
}

int PAPI_reset(int handle) {
    struct th_papi_set *set;
    int status = th_papi_set_get(handle, &set);
    if (status < 0)
        return status;
    memset(set->base, 0, (size_t)set->spec.count * sizeof *set->base);
    if (!set->is_running)
        return PAPI_OK;
    th_papi_overflow_reset(set);
    return th_papi_status(tallyho_counters_reset(set->counters));
}
