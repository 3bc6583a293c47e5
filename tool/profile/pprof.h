/* pprof's format: a gzipped protocol buffer. */
#pragma once

#include "profile/data.h"

/* Samples times period must fit in 63 bits. `totals` give the units of an exact profile's events.
 */
int th_pprof_print(const struct th_profile_data *data, struct th_figures totals,
                   const char *comment, FILE *stream);
