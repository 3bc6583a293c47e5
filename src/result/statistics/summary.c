#include "result/statistics/summary.h"

#include "base/error.h"
#include "base/shortage.h"
#include "result/statistics/ranks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double median_risk = 0.05;

/* Interpolated between the two nearest values, as R and NumPy do by default. */
static double quantile(const double *sorted, size_t count, double part) {
    double place = part * (double)(count - 1);
    size_t below = (size_t)place, above = MIN(below + 1, count - 1);
    return sorted[below] + (sorted[above] - sorted[below]) * (place - (double)below);
}

static void count_shape(const double *values, size_t count, struct th_summary *summary) {
    /* The floor keeps a steady count's last digits from being called outliers. */
    double reach = MAX(3 * (summary->q3 - summary->q1), summary->median / 100);
    double range = summary->max - summary->min;
    for (size_t i = 0; i < count; i++) {
        summary->outliers += values[i] < summary->q1 - reach || values[i] > summary->q3 + reach;
        size_t bin = range > 0 ? (size_t)((values[i] - summary->min) / range * HISTOGRAM_BINS) : 0;
        summary->histogram[MIN(bin, HISTOGRAM_BINS - 1)]++;
    }
}

int th_summarise(const struct th_sample *sample, struct th_summary *summary) {
    size_t count = sample->count;
    double *sorted = th_needed(calloc(count, sizeof *sorted));
    if (!sorted)
        return FAIL_MEMORY();
    th_sort_values(memcpy(sorted, sample->values, count * sizeof *sorted), count);
    struct th_cut cut = th_cut_of_values(count, median_risk);
    *summary = (struct th_summary){
        .min = sorted[0],
        .q1 = quantile(sorted, count, 0.25),
        .median = quantile(sorted, count, 0.5),
        .q3 = quantile(sorted, count, 0.75),
        .max = sorted[count - 1],
        .low = cut.risk <= median_risk ? sorted[cut.rank - 1] : 0,
        .high = cut.risk <= median_risk ? sorted[count - cut.rank] : (double)INFINITY,
    };
    count_shape(sorted, count, summary);
    for (size_t i = 0; i < count; i++)
        sorted[i] = fabs(sorted[i] - summary->median);
    th_sort_values(sorted, count);
    summary->mad = quantile(sorted, count, 0.5);
    free(sorted);
    return 0;
}

bool th_summary_is_tight(const struct th_summary *summary, double precision) {
    return summary->high - summary->low <= 2 * precision * summary->median;
}
