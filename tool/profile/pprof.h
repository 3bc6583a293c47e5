/* pprof's format: a gzipped protocol buffer. */
#pragma once

#include "profile/data.h"

/* Samples times period must fit in 63 bits. */
int th_pprof_print(const struct th_profile_data *data, const char *comment, FILE *stream);
