/* The vocabularies beyond the portable names. Each `find` fills in the event and returns 1, returns
 * 0 for a name that is not its own, or fails for one of its own that is malformed. */
#pragma once

#include "count/events/event.h"

typedef void th_name_visitor(const char *name, const char *meaning, void *context);

/* perf's generic hardware, cache and software names, and rNNNN. */
int th_perf_name_find(const char *name, struct th_event *event);
FOR_PAPI void th_perf_names_each(th_name_visitor *visit, void *context);

/* perf's PMU/NAME/ and PMU/FIELD=VALUE,.../, as sysfs describes them. */
int th_sysfs_name_find(const char *name, struct th_event *event);

/* PAPI's presets that are no alias of a portable event. None of them can be counted. */
int th_preset_find(const char *name, struct th_event *event);

/* libpfm4's names for this machine's events. The library is loaded on first use. */
int th_libpfm_find(const char *name, struct th_event *event);
FOR_PAPI int th_libpfm_each(th_name_visitor *visit, void *context);
