/* Decides which source counts each event. */
#pragma once

#include "count/sources/meter.h"

/* Fills in a zeroed meter, which must be closed even after a failure. */
int th_plan_meter(struct th_meter *meter, const struct th_events *events,
                  const struct th_target *target, const tallyho_counters_options *options);
