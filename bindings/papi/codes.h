/* Events' codes. A native event gets the next free one when it is first named, and keeps it. */
#pragma once

#include "count/sources/meter.h"
#include "set.h"

/* The name that PAPI knows it by, or NULL if the code is no event's. */
const char *th_papi_symbol(int code);

/* How a set like this would be counted. PAPI_ENOEVNT if it cannot be, with the cause in the
 * forecast's note. */
int th_papi_forecast(const struct th_papi_spec *spec, struct th_forecast *forecast);

/* Opens stopped counters for a spec. A failure is reported. */
int th_papi_open(const struct th_papi_spec *spec, tallyho_counters **counters);

/* True only the first time that it is called for a code. */
bool th_papi_is_first_use(int code);
