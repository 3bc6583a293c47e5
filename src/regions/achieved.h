/* What a row of regions did, in the terms of the roofline. */
#pragma once

#include "count/events/metrics.h"
#include "machine/peak/roofline.h"
#include "regions/snapshot.h"

/* A region's object or the total's, and what it was made from. */
struct th_peak_row {
    json_t *object;
    const struct th_part *parts;
    size_t count;
    bool is_inclusive;
};

struct th_achieved {
    struct th_workload work;
    struct th_ratio gflops;
    const char *why_no_peak; /* or NULL */
};

/* False if it has no flops, or took no time. */
bool th_achieved_of(const struct th_peak_row *row, struct th_achieved *achieved);
