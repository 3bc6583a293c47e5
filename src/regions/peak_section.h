/* Adds the peak to a result, and to each row with flops its percent of peak and its verdict. */
#pragma once

#include "regions/achieved.h"

/* This may measure the peak, where regions/measurer.h allows. */
void th_peak_add_to(json_t *result, const struct th_snapshot *snapshot,
                    const struct th_peak_row *rows, size_t count);
