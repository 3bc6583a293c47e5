/* Figures derived from counts. A result has each metric whose events it has. */
#pragma once

#include "count/events/count.h"

/* (numerator[0] + numerator[1]) / denominator * factor */
struct th_metric {
    const char *name; /* NULL ends the table */
    const char *meaning;
    const char *numerator[2];
    const char *denominator;
    double factor;
    const char *unit;
};

extern const struct th_metric th_metrics[];

struct th_ratio {
    double value;
    enum th_origin origin; /* the least direct of its events' */
    double coverage;       /* the lowest of its events' */
    bool is_under_translation;
};

/* Whether all its events are among `counts`, available or not. */
bool th_metric_applies(const struct th_metric *metric, const struct th_count *counts,
                       size_t count_total);

/* A model's stalls are no part of the cycles that any run took, native or translated. Nor does a
 * modelled count go with one that includes the translator's own work. */
bool th_metric_mixes_model_and_machine(const struct th_metric *metric,
                                       const struct th_count *counts, size_t count_total);

/* Times count without tallyho's own cost. False for such a mix, when one of its events is absent or
 * unavailable, or when the denominator is 0. */
bool th_metric_estimate(const struct th_metric *metric, const struct th_count *counts,
                        size_t count_total, struct th_ratio *ratio);

/* The same, but false too if it may be further than TOLERANCE from a native run's. */
bool th_metric_evaluate(const struct th_metric *metric, const struct th_count *counts,
                        size_t count_total, struct th_ratio *ratio);
