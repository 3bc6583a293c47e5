/* What the runs of one subject say about one event. */
#pragma once

#include "base/common.h"

/* One value for each run, in the order of the runs. None is negative. */
struct th_sample {
    const double *values;
    const uint64_t *rounds; /* each run's round, rising; NULL if the runs were not interleaved */
    size_t count;
};

enum { HISTOGRAM_BINS = 10 };

struct th_summary {
    double min, q1, median, q3, max;
    double mad;      /* the median distance from the median, unscaled */
    size_t outliers; /* runs more than 3 times q3 - q1, and 1% of the median, past a quartile */
    size_t histogram[HISTOGRAM_BINS]; /* bins of equal width from min to max */
    /* Where the true median lies, with 95% confidence. Under six runs, 0 and infinity. */
    double low, high;
};

/* The sample must not be empty. Fails only for lack of memory. */
int th_summarise(const struct th_sample *sample, struct th_summary *summary);

/* Whether the median is known to within `precision`, such as 0.01, either way. */
bool th_summary_is_tight(const struct th_summary *summary, double precision);
