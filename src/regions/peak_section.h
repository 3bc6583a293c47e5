/* The peak and the roofline in a result of regions. */
#pragma once

#include "count/events/count.h"
#include "machine/peak/rates.h"
#include "regions/snapshot.h"

/* ---- What a row achieved ----
 * What a row of regions did, in the terms of the roofline. */

/* A region's object or the total's, and what it was made from. */
struct th_peak_row {
    json_t *object;
    const struct th_part *parts;
    size_t count;
    bool is_inclusive;
};

/* ---- The section ----
 * Adds the peak to a result, and to each row with flops its percent of peak and its verdict. */

/* This may measure the peak, if that disturbs nothing. */
void th_peak_add_to(json_t *result, const struct th_snapshot *snapshot,
                    const struct th_peak_row *rows, size_t count);
