/* Overflow handlers and profiles: the public calls, and a set's watches. */
#include "errors.h"
#include "hooks.h"
#include "watch.h"

#include <stdlib.h>

struct th_papi_overflows {
    struct th_papi_watch *watches[PAPI_SET_EVENTS]; /* by the event's place, or NULL */
};

static struct th_papi_watch *watch_at(const struct th_papi_set *set, int place) {
    return set->overflows ? set->overflows->watches[place] : NULL;
}

int th_papi_overflow_start(struct th_papi_set *set) {
    for (int i = 0; i < set->spec.count; i++) {
        int status = watch_at(set, i) ? th_papi_watch_start(watch_at(set, i), set) : PAPI_OK;
        if (status != PAPI_OK) {
            th_papi_overflow_stop(set);
            return status;
        }
    }
    return PAPI_OK;
}

void th_papi_overflow_stop(struct th_papi_set *set) {
    for (int i = 0; i < set->spec.count; i++)
        if (watch_at(set, i))
            th_papi_watch_stop(watch_at(set, i));
}

/* A sampler keeps its own distance to the next sample. The timer goes by the set's counts. */
void th_papi_overflow_reset(struct th_papi_set *set) {
    for (int i = 0; set->overflows && i < set->spec.count; i++)
        if (watch_at(set, i))
            watch_at(set, i)->deadline = watch_at(set, i)->threshold;
}

static void replace(struct th_papi_set *set, int place, struct th_papi_watch *watch) {
    th_papi_watch_close(set->overflows->watches[place]);
    set->overflows->watches[place] = watch;
}

void th_papi_overflow_remove(struct th_papi_set *set, int place) {
    if (!set->overflows)
        return;
    replace(set, place, NULL);
    struct th_papi_watch **watches = set->overflows->watches;
    for (int i = place; i + 1 < PAPI_SET_EVENTS; i++) {
        if ((watches[i] = watches[i + 1]))
            watches[i]->place = i;
        watches[i + 1] = NULL;
    }
}

void th_papi_overflow_cleanup(struct th_papi_set *set) {
    for (int i = 0; set->overflows && i < PAPI_SET_EVENTS; i++)
        replace(set, i, NULL);
    free(set->overflows);
    set->overflows = NULL;
}

int th_papi_overflow_state(const struct th_papi_set *set) {
    int state = 0;
    for (int i = 0; i < set->spec.count; i++)
        if (watch_at(set, i))
            state |= PAPI_OVERFLOWING | (watch_at(set, i)->buckets ? PAPI_PROFILING : 0);
    return state;
}

void th_papi_overflow_thread_start(void) {
}

/* Fills in the event's place, and checks that `asked` can be had there. */
static int check(const struct th_papi_set *set, int code, struct th_papi_watch *asked) {
    if (!set)
        return th_papi_fail(PAPI_ENOEVST);
    if (set->is_running)
        return th_papi_fail(PAPI_EISRUN);
    if ((asked->place = th_papi_set_place(set, code)) < 0)
        return th_papi_fail_because(PAPI_ENOEVNT, "add the event to the set first");
    if (asked->threshold < 0)
        return th_papi_fail_because(PAPI_EINVAL, "the threshold is negative");
    for (int i = 0; i < set->spec.count && asked->threshold > 0; i++)
        if (i != asked->place && watch_at(set, i) &&
            watch_at(set, i)->is_by_timer != asked->is_by_timer)
            return th_papi_fail_because(PAPI_ECNFLCT, "give FORCE_SW for all of a set or for none");
    return PAPI_OK;
}

static int turn_off(struct th_papi_set *set, int place) {
    if (!watch_at(set, place))
        return th_papi_fail_because(PAPI_EINVAL, "the event has no threshold to turn off");
    replace(set, place, NULL);
    return PAPI_OK;
}

/* After a failure, what the event had before stays. */
static int turn_on(struct th_papi_set *set, const struct th_papi_watch *asked) {
    struct th_papi_watch *watch;
    int status = th_papi_watch_open(&watch, set, asked);
    if (status != PAPI_OK)
        return status;
    if (!set->overflows && !(set->overflows = calloc(1, sizeof *set->overflows))) {
        th_papi_watch_close(watch);
        return th_papi_fail(PAPI_ENOMEM);
    }
    replace(set, asked->place, watch);
    return PAPI_OK;
}

int PAPI_overflow(int set, int code, int threshold, int flags, PAPI_overflow_handler_t handler) {
    struct th_papi_set *found = th_papi_set_find(set);
    struct th_papi_watch asked = {
        .threshold = threshold, .is_by_timer = flags & PAPI_OVERFLOW_FORCE_SW, .handler = handler};
    int status = check(found, code, &asked);
    if (status != PAPI_OK || threshold == 0)
        return status ?: turn_off(found, asked.place);
    if (!handler)
        return th_papi_fail_because(PAPI_EINVAL, "the handler is NULL");
    return turn_on(found, &asked);
}

int PAPI_sprofil(PAPI_sprofil_t *ranges, int count, int set, int code, int threshold, int flags) {
    struct th_papi_set *found = th_papi_set_find(set);
    struct th_papi_watch asked = {
        .threshold = threshold,
        .is_by_timer = flags & PAPI_PROFIL_FORCE_SW,
        .is_precise = flags & (PAPI_PROFIL_INST_EAR | PAPI_PROFIL_DATA_EAR),
        .is_by_data_address = flags & PAPI_PROFIL_DATA_EAR,
    };
    int status = check(found, code, &asked);
    if (status != PAPI_OK || threshold == 0)
        return status ?: turn_off(found, asked.place);
    if (asked.is_precise &&
        (asked.is_by_timer || (flags & PAPI_PROFIL_INST_EAR && flags & PAPI_PROFIL_DATA_EAR)))
        return th_papi_fail_because(PAPI_EINVAL, "give one of INST_EAR, DATA_EAR and FORCE_SW");
    return th_papi_buckets_open(&asked.buckets, ranges, count, flags) ?: turn_on(found, &asked);
}

int PAPI_profil(void *buckets, unsigned bytes, vptr_t start, unsigned scale, int set, int code,
                int threshold, int flags) {
    PAPI_sprofil_t range = {buckets, bytes, start, scale};
    return PAPI_sprofil(&range, 1, set, code, threshold, flags);
}

/* Bit N of a vector is the event at place N. */
int PAPI_get_overflow_event_index(int set, long long vector, int *places, int *count) {
    if (vector == 0 || !places || !count || *count < 1)
        return th_papi_fail(PAPI_EINVAL);
    const struct th_papi_set *found = th_papi_set_find(set);
    if (!found || found->spec.count == 0)
        return th_papi_fail(found ? PAPI_EINVAL : PAPI_ENOEVST);
    int given = 0;
    for (int i = 0; i < found->spec.count && given < *count; i++)
        if ((unsigned long long)vector >> i & 1)
            places[given++] = i;
    *count = given;
    return PAPI_OK;
}
