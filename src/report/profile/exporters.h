/* The writers behind export.h. */
#pragma once

#include "result/profile/data.h"

/* The last two need samples times period to fit in 63 bits. */
int th_folded_print(const struct th_profile_data *data, FILE *stream);
int th_pprof_print(const struct th_profile_data *data, FILE *stream);
int th_callgrind_print(const struct th_profile_data *data, const json_t *command, FILE *stream);
