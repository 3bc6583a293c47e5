/* A list of events, shared out among the sources that can count them. Everything that measures is
 * built on this, and need not know which sources it has. */
#pragma once

#include "count/sources/source.h"

enum { MAX_SOURCES = 6 };

/* Events that cost nothing, and are in every result. Only a whole process has a peak memory. */
#define FREE_EVENTS "wall-time,cpu-time,ticks,page-faults,context-switches"
#define FREE_PROCESS_EVENTS FREE_EVENTS ",max-rss"

struct th_meter {
    struct th_layout *layout;
    size_t source_count;
    struct th_source *sources[MAX_SOURCES];
};

/* An event that nothing can count is no failure: its formula says so, and why. Of `options`, which
 * may be NULL, this heeds `translate`, `read_method` and `cache_model`. */
int th_meter_open(struct th_meter *meter, const struct th_events *events,
                  const struct th_target *target, const tallyho_counters_options *options);

/* A zeroed meter is fine. */
void th_meter_close(struct th_meter *meter);

/* These pass the calls of struct th_source_type on to every source. */
void th_meter_launch(const struct th_meter *meter);
int th_meter_read(const struct th_meter *meter, uint64_t *words);
int th_meter_enable(const struct th_meter *meter, bool enabled);
int th_meter_after_fork(const struct th_meter *meter, bool resume);
bool th_meter_shortcut(const struct th_meter *meter, size_t word, struct th_shortcut *shortcut);
void th_meter_dump(const struct th_meter *meter, FILE *stream);

/* Reads "auto", "always" or "never". `what` names the setting in the error. */
int th_translate_parse(const char *what, const char *word, tallyho_translate *translate);

/* The words that it takes, ended by NULL. */
extern const char *const th_translate_names[];

/* Puts $TALLYHO_TRANSLATE, if it is set, in place of the default. */
int th_translate_settle(tallyho_translate *translate);

/* ---- Forecasts ----
 * How events would be counted, found without keeping anything open. */

struct th_forecast {
    struct th_formula formula; /* of the first event that is unavailable, or else of the last */
    bool takes_turns;          /* the events do not all fit on the hardware at once */
};

FOR_PAPI int th_forecast(const char *events, const struct th_target *target,
                         struct th_forecast *forecast);

/* How many ordinary events a core's PMU counts at once. 0 without one. */
FOR_PAPI size_t th_forecast_hardware_counters(void);
