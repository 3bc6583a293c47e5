/* How events would be counted, found without keeping anything open. */
#pragma once

#include "count/sources/layout.h"
#include "count/sources/source.h"

struct th_forecast {
    struct th_formula formula; /* of the first event that is unavailable, or else of the last */
    bool takes_turns;          /* the events do not all fit on the hardware at once */
};

FOR_PAPI int th_forecast(const char *events, const struct th_target *target,
                         struct th_forecast *forecast);

/* How many ordinary events a core's PMU counts at once. 0 without one. */
FOR_PAPI size_t th_forecast_hardware_counters(void);
