/* Starting, reading and stopping a set. */
#include "codes.h"
#include "count/counters.h"
#include "errors.h"
#include "hooks.h"
#include "markers.h"
#include "notices.h"
#include "threads.h"

#include <errno.h>
#include <string.h>

static void close_counters(struct th_papi_set *set) {
    tallyho_counters *counters = set->counters;
    set->counters = NULL;
    tallyho_counters_close(counters);
}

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
    if (set->counters && (set->means || !tr_own_seat()) &&
        tallyho_counters_reset(set->counters) == 0)
        return PAPI_OK;
    close_counters(set);
    int status = th_papi_open(&set->spec, &set->counters);
    set->means = status == PAPI_OK ? th_papi_tell_of_sources(set) : MEANS_NATIVE;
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
    th_papi_tell_of_no_turn(set->spec.codes[place]);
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
