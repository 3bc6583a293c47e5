/* Making, filling and ending event sets. */
#include "set.h"

#include "codes.h"
#include "errors.h"
#include "hooks.h"
#include "library.h"
#include "threads.h"

#include <stdlib.h>
#include <string.h>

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

static void take_spec(struct th_papi_set *set, const struct th_papi_spec *spec) {
    tallyho_counters_close(set->counters);
    set->counters = NULL;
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
