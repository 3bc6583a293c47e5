/* Starting, reading and stopping a set. */
#include "codes.h"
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

/* Those of the last run will do, unless they are another thread's, or hardware would now count the
 * translator's instructions. */
static int make_ready(struct th_papi_set *set) {
    if (set->counters && !tr_own_seat() && tallyho_counters_reset(set->counters) == 0)
        return PAPI_OK;
    close_counters(set);
    int status = th_papi_open(&set->spec, &set->counters);
    set->translates = status == PAPI_OK && th_papi_tell_of_sources(set);
    return status;
}

/* Closing the counters lets the thread run natively again. */
static void wind_down(struct th_papi_set *set) {
    set->is_running = false;
    if (!set->spec.attached)
        th_papi_thread()->runs_a_set = false;
    if (set->translates)
        close_counters(set);
}

int PAPI_start(int handle) {
    struct th_papi_set *set;
    int status = th_papi_set_get_stopped(handle, &set);
    if (status < 0 || set->spec.count == 0)
        return status ?: th_papi_fail_because(PAPI_EINVAL, "the set has no events");
    struct th_papi_thread *thread = th_papi_thread();
    if (thread->runs_a_set && !set->spec.attached)
        return th_papi_fail_because(PAPI_EISRUN, "a thread runs one event set at a time");
    if ((status = make_ready(set)) < 0)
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
static COLD int give_missing(const struct th_papi_set *set, long long *values, int first) {
    if (!set->spec.is_multiplexed)
        return th_papi_fail_because(PAPI_ECLOST, "others have held the hardware counters");
    th_papi_tell_of_no_turn(set->spec.codes[first]);
    for (int i = first; i < set->spec.count; i++)
        values[i] = set->base[i] + ((uint64_t)values[i] == TALLYHO_UNAVAILABLE ? 0 : values[i]);
    return PAPI_OK;
}

ALWAYS_INLINE int read_running(const struct th_papi_set *set, long long *values) {
    int status = tallyho_counters_read(set->counters, (uint64_t *)values);
    if (UNLIKELY(status < 0))
        return th_papi_status(status);
    int i = 0;
    do {
        if (UNLIKELY((uint64_t)values[i] == TALLYHO_UNAVAILABLE))
            return give_missing(set, values, i);
        values[i] = (long long)((uint64_t)values[i] + (uint64_t)set->base[i]);
    } while (++i < set->spec.count);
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
    long long counts[PAPI_SET_EVENTS];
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
