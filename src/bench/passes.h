/* Shares events out among kinds of run, so that none spoils the figures of another. */
#pragma once

#include "count/events/event.h"

#include <tallyho.h>

enum th_pass_kind {
    PASS_TIMED,      /* native: clocks, the kernel's figures, and as much as fits on the PMU */
    PASS_HARDWARE,   /* native: more that fits on the PMU together */
    PASS_REGIONS,    /* native: the program's regions count, which needs the PMU for themselves */
    PASS_TRANSLATED, /* what the translator counts or models, for regions too */
};

struct th_pass {
    enum th_pass_kind kind;
    struct th_events events;
    size_t region_event_count; /* the program's regions count the first so many */
    tallyho_counters_options options;
};

/* The timed one comes first. Start it at zero, but for the last field. */
struct th_passes {
    struct th_pass *each;
    size_t count;
    tallyho_counters_options translation;
    bool has_one_native; /* the timed one counts all that is native, for regions too */
};

/* Regions count the first `asked_count` events. Of `options` this heeds `translate`, which must be
 * settled, and `cache_model`, which must outlast the passes. */
int th_passes_plan(struct th_passes *passes, const struct th_events *events, size_t asked_count,
                   const tallyho_counters_options *options);

/* Whether a plan would model stalls, whose shares then need cycles-modelled. */
bool th_passes_model_stalls(const struct th_events *events, const tallyho_bench_options *options);

/* The translated one, or NULL. */
const struct th_pass *th_passes_translated(const struct th_passes *passes);

/* The same, but one without events is added if need be, in which regions may translate. */
struct th_pass *th_passes_ensure_translated(struct th_passes *passes);

/* The names of the first `count` events, with commas. */
struct th_event_list {
    char text[MAX_EVENTS * (EVENT_NAME_SIZE + 1)];
};
void th_event_list(const struct th_events *events, size_t count, struct th_event_list *list);

void th_passes_free(struct th_passes *passes);
