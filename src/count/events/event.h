/* Events, and the names by which users ask for them. */
#pragma once

#include "base/common.h"

#include <string.h>

/* ---- Events ----
 * An event that the user asked for, and lists of them. */

enum { MAX_EVENTS = 128, EVENT_NAME_SIZE = 192 };

enum th_unit { UNIT_NONE, UNIT_NS, UNIT_BYTES };

/* What a clock or the kernel's accounting can tell, with no counter to open. */
enum th_quantity {
    QUANTITY_NONE,
    QUANTITY_WALL_TIME,
    QUANTITY_TICKS,
    QUANTITY_CPU_TIME,
    QUANTITY_USER_TIME,
    QUANTITY_SYSTEM_TIME,
    QUANTITY_PAGE_FAULTS,
    QUANTITY_MINOR_FAULTS,
    QUANTITY_MAJOR_FAULTS,
    QUANTITY_CONTEXT_SWITCHES,
    QUANTITY_MAX_RSS,
    QUANTITY_COUNT
};

/* How perf_event_open() knows an event. */
struct th_perf_code {
    bool exists;
    uint32_t type;
    uint64_t config[3];
};

enum { MODE_USER = 1, MODE_KERNEL = 2 };

struct th_event {
    char name[EVENT_NAME_SIZE]; /* the canonical spelling, with its modifier */
    const char *portable;       /* the portable event that it is, or NULL */
    enum th_unit unit;
    enum th_quantity quantity;
    struct th_perf_code code; /* a core's recipe for the portable event comes before this */
    bool for_one_pmu;         /* on a hybrid CPU, a raw code that only the PMU of its type knows */
    bool is_never_modelled;   /* it is only a default, and not worth slowing the program for */
    unsigned modes;           /* from a :u or :k modifier; 0 without one */
    const char *note;         /* how `code` departs from the definition; without one, why not */
};

/* Whether the event with this canonical name is a peak, so that its counts never add up. */
static inline bool th_event_is_peak(const char *name) {
    return name && (strcmp(name, "max-rss") == 0 || strcmp(name, "peak-heap") == 0 ||
                    strcmp(name, "peak-heap:u") == 0);
}

/* Start it at zero. */
struct th_events {
    struct th_event *each;
    size_t count;
};

/* Adds the events of a comma-separated list. A group adds those of its events that are not there
 * yet, and so does a name unless `keep_repeats`. */
FOR_PAPI int th_events_add(struct th_events *events, const char *list, bool keep_repeats);

/* Copies the next name or group of such a list, cut to fit, and moves past it. Returns its whole
 * length, which is 0 at the end. */
size_t th_events_next_item(const char **list, char *item, size_t size);

FOR_PAPI void th_events_free(struct th_events *events);

/* ---- Other vocabularies ----
 * The vocabularies beyond the portable names. Each `find` fills in the event and returns 1, returns
 * 0 for a name that is not its own, or fails for one of its own that is malformed. */

typedef void th_name_visitor(const char *name, const char *meaning, void *context);

/* perf's generic hardware, cache and software names, and rNNNN. */
FOR_PAPI void th_perf_names_each(th_name_visitor *visit, void *context);

/* Fills in the name and code of the event among those that has this code, if there is one. */
bool th_perf_name_of(uint32_t type, uint64_t config, struct th_event *event);

/* libpfm4's names for this machine's events. The library is loaded on first use. */
FOR_PAPI int th_libpfm_each(th_name_visitor *visit, void *context);

/* Whether it is installed, and does not know this machine's core. */
bool th_libpfm_lacks_core(void);
