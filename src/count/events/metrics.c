#include "count/events/metrics.h"

#include <math.h>
#include <string.h>

// clang-format off
const struct th_metric th_metrics[] = {
    {"ipc", "instructions per cycle", {"instructions"}, "cycles", 1, ""},
    {"cpus-used", "CPUs busy on average", {"cpu-time"}, "wall-time", 1, ""},
    {"branch-miss-rate", "of branches were mispredicted", {"branch-misses"}, "branches", 100, "%"},
    {"l1d-miss-rate", "of level 1 data accesses missed", {"l1d-misses"}, "l1d-accesses", 100, "%"},
    {"l1i-miss-rate", "of level 1 code accesses missed", {"l1i-misses"}, "l1i-accesses", 100, "%"},
    {"l2-hit-rate", "of level 2 accesses hit", {"l2-hits"}, "l2-accesses", 100, "%"},
    {"llc-miss-rate", "of last-level accesses missed", {"llc-misses"}, "llc-accesses", 100, "%"},
    {"dtlb-miss-rate", "of data accesses missed the TLB", {"dtlb-misses"}, "dtlb-accesses", 100, "%"},
    {"load-stalls-per-instruction", "cycles of waiting for data", {"load-stalls"}, "instructions", 1, ""},
    {"fetch-stalls-per-instruction", "cycles of waiting for instructions", {"fetch-stalls"},
     "instructions", 1, ""},
    {"load-stall-share", "of cycles waited for data", {"load-stalls"}, "cycles", 100, "%"},
    {"fetch-stall-share", "of cycles waited for instructions", {"fetch-stalls"}, "cycles", 100, "%"},
    {"gflops", "10^9 flops per second", {"flops"}, "wall-time", 1, "GFLOP/s"},
    {"flops-per-cycle", "flops per cycle", {"flops"}, "cycles", 1, ""},
    {"flops-per-byte", "flops per declared byte", {"flops"}, "bytes", 1, ""},
    {"bytes-per-tick", "declared bytes per tick", {"bytes"}, "ticks", 1, ""},
    {"loads-per-store", "loads per store", {"loads"}, "stores", 1, ""},
    {"data-rate", "10^9 bytes loaded and stored per second", {"load-bytes", "store-bytes"},
     "wall-time", 1, "GB/s"},
    {0},
};
// clang-format on

/* perf's users write cycles:u for what is plain cycles here. */
static const struct th_count *find(const char *name, const struct th_count *counts, size_t total) {
    const struct th_count *in_user_mode = NULL;
    size_t length = strlen(name);
    for (size_t i = 0; i < total; i++) {
        if (strcmp(counts[i].name, name) == 0)
            return &counts[i];
        if (strncmp(counts[i].name, name, length) == 0 &&
            strcmp(counts[i].name + length, ":u") == 0)
            in_user_mode = &counts[i];
    }
    return in_user_mode;
}

bool th_metric_applies(const struct th_metric *metric, const struct th_count *counts,
                       size_t count_total) {
    return find(metric->denominator, counts, count_total) &&
           find(metric->numerator[0], counts, count_total) &&
           (!metric->numerator[1] || find(metric->numerator[1], counts, count_total));
}

bool th_metric_mixes_model_and_machine(const struct th_metric *metric,
                                       const struct th_count *counts, size_t count_total) {
    const struct th_count *above = find(metric->numerator[0], counts, count_total);
    const struct th_count *below = find(metric->denominator, counts, count_total);
    return above && below && above->origin == ORIGIN_MODELLED &&
           (strcmp(metric->denominator, "cycles") == 0 || below->is_under_translation);
}

/* A count as a native run would have it. */
struct amount {
    double value, doubt;
    bool is_unknown; /* how much of it is tallyho's */
};

/* Also passes its origin and marks on to `ratio`. */
static void take(const struct th_count *count, struct amount *amount, struct th_ratio *ratio) {
    ratio->origin = count ? MAX(ratio->origin, count->origin) : ORIGIN_UNAVAILABLE;
    if (!count)
        return;
    ratio->coverage = MIN(ratio->coverage, th_count_coverage(count));
    ratio->is_under_translation |= count->is_under_translation;
    amount->is_unknown |= count->is_under_translation && !count->has_own_cost;
    amount->value += (double)(count->value - MIN(count->own_cost, count->value));
    amount->doubt += (double)count->doubt;
}

/* Both doubts are about the same cost, so they err the same way, and may cancel. */
static bool is_steady(struct amount above, struct amount below) {
    for (int way = -1; way <= 1; way += 2) {
        double top = above.value + way * above.doubt, bottom = below.value + way * below.doubt;
        if (bottom <= 0 ||
            fabs(above.value / below.value - top / bottom) > TOLERANCE * top / bottom)
            return false;
    }
    return !above.is_unknown && !below.is_unknown;
}

static bool divide(const struct th_metric *metric, const struct th_count *counts,
                   size_t count_total, bool must_be_steady, struct th_ratio *ratio) {
    *ratio = (struct th_ratio){.origin = ORIGIN_CLOCK, .coverage = 1};
    if (th_metric_mixes_model_and_machine(metric, counts, count_total))
        return false;
    struct amount above = {0}, below = {0};
    take(find(metric->denominator, counts, count_total), &below, ratio);
    for (size_t i = 0; i < LENGTH(metric->numerator) && metric->numerator[i]; i++)
        take(find(metric->numerator[i], counts, count_total), &above, ratio);
    if (ratio->origin == ORIGIN_UNAVAILABLE || below.value <= 0)
        return false;
    ratio->value = above.value / below.value * metric->factor;
    return !must_be_steady || is_steady(above, below);
}

bool th_metric_estimate(const struct th_metric *metric, const struct th_count *counts,
                        size_t count_total, struct th_ratio *ratio) {
    return divide(metric, counts, count_total, false, ratio);
}

bool th_metric_evaluate(const struct th_metric *metric, const struct th_count *counts,
                        size_t count_total, struct th_ratio *ratio) {
    return divide(metric, counts, count_total, true, ratio);
}
