/* The inside of an event set. */
#pragma once

#include "base/common.h"

#include <papi.h>
#include <tallyho.h>

/* An overflow vector has a bit for each event of a set. */
enum { PAPI_SET_EVENTS = 64, PAPI_EVENT_NAME_SIZE = 200 };

/* What a set counts. Changing any of it means opening its counters anew. */
struct th_papi_spec {
    int count;
    int codes[PAPI_SET_EVENTS];
    int domain;
    pid_t attached; /* the thread that it counts in place of the caller, or 0 */
    bool inherits, is_multiplexed;
};

enum th_papi_means { MEANS_NATIVE, MEANS_TRANSLATED, MEANS_MODELLED };

struct th_papi_set {
    tallyho_counters *counters; /* may be NULL while it is stopped */
    int handle;
    bool has_component, is_running;
    enum th_papi_means means; /* of its counters */
    uint64_t stopped_ns;
    unsigned quick_restarts; /* in a row */
    struct th_papi_spec spec;
    long long base[PAPI_SET_EVENTS];     /* added to the counters; all of a stopped set's counts */
    struct th_papi_overflows *overflows; /* overflow.c's own; NULL at first */
};

/* By handle. It never moves, so that a read needs no lock. */
enum { PAPI_MOST_SETS = 1 << 16 };
extern struct th_papi_set *th_papi_sets[PAPI_MOST_SETS] __attribute__((visibility("hidden")));

/* NULL if there is none. Async-signal-safe. */
static inline struct th_papi_set *th_papi_set_find(int handle) {
    return (unsigned)handle < PAPI_MOST_SETS ? ACQUIRE(th_papi_sets[handle]) : NULL;
}

/* The place of an event in the set, or -1. */
int th_papi_set_place(const struct th_papi_set *set, int code);

/* The name by which tallyho knows an event, with the modifier for `domain`. Fails with
 * PAPI_ENOEVNT, unreported, for a code that has none. */
int th_papi_event_name(int code, int domain, char name[PAPI_EVENT_NAME_SIZE]);

/* The same as th_papi_set_find(), but reports why there is none. The second also wants it stopped.
 */
int th_papi_set_get(int handle, struct th_papi_set **set);
int th_papi_set_get_stopped(int handle, struct th_papi_set **set);

/* Gives a stopped set this spec, if that can be counted. A failure is reported. */
int th_papi_set_change(struct th_papi_set *set, const struct th_papi_spec *spec);

/* Gives it the component, and with that the default domain, unless it has it already. */
void th_papi_set_bind(struct th_papi_set *set);

/* Frees every set, running or not. */
void th_papi_sets_end(void);
