/* The sums of ranks as a result's counts, metrics and regions. */
#pragma once

#include "merge/sums.h"

/* What keeps figures of one source from adding up all the same. */
struct th_differences {
    bool in_clock, in_model;
};

/* Also sets "counts" in the result's "ranks". */
int th_sums_write(const struct th_sums_of_ranks *sums, struct th_differences differences,
                  json_t *result);
