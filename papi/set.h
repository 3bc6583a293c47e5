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

struct th_papi_set {
    tallyho_counters *quick; /* `counters`, while reading them is all that a read takes */
    tallyho_counters *counters;
    int handle;
    bool has_component, is_running;
    struct th_papi_thread *runner; /* the thread that started it, while it runs */
    struct th_papi_spec spec;
    long long base[PAPI_SET_EVENTS];     /* added to the counters; all of a stopped set's counts */
    struct th_papi_overflows *overflows; /* overflow.c's own; NULL at first */
};

/* NULL if there is none. Async-signal-safe. */
struct th_papi_set *th_papi_set_find(int handle);

/* The place of an event in the set, or -1. */
int th_papi_set_place(const struct th_papi_set *set, int code);

/* The name by which tallyho knows an event, with the modifier for `domain`. Fails with
 * PAPI_ENOEVNT, unreported, for a code that has none. */
int th_papi_event_name(int code, int domain, char name[PAPI_EVENT_NAME_SIZE]);
