#include "count/events/count.h"

#include <math.h>
#include <string.h>

/* ---- Counts ---- */

const char *th_origin_name(enum th_origin origin) {
    static const char *const names[] = {[ORIGIN_NONE] = "",
                                        [ORIGIN_CLOCK] = "clock",
                                        [ORIGIN_KERNEL] = "kernel",
                                        [ORIGIN_HARDWARE] = "hardware",
                                        [ORIGIN_TRANSLATED] = "translated",
                                        [ORIGIN_DECLARED] = "declared",
                                        [ORIGIN_MODELLED] = "modelled",
                                        [ORIGIN_ESTIMATED] = "estimated",
                                        [ORIGIN_UNAVAILABLE] = "unavailable"};
    return names[origin];
}

const char *th_unit_name(enum th_unit unit) {
    static const char *const names[] = {[UNIT_NONE] = "", [UNIT_NS] = "ns", [UNIT_BYTES] = "bytes"};
    return names[unit];
}

double th_count_coverage(const struct th_count *count) {
    if (count->running_ns < count->enabled_ns)
        return (double)count->running_ns / (double)count->enabled_ns;
    return count->origin == ORIGIN_UNAVAILABLE ? 0 : 1;
}

static const char *reason_to_withhold(const struct th_count *count) {
    static const char changed[] =
        "translation may have changed it by more than 15%; " NATIVE_REMEDY;
    bool is_near =
        (double)count->doubt <= TOLERANCE * ((double)count->value - (double)count->doubt);
    if (count->origin == ORIGIN_KERNEL && count->unit == UNIT_NONE)
        return is_near ? NULL : changed;
    if (count->origin != ORIGIN_ESTIMATED && count->origin != ORIGIN_HARDWARE)
        return NULL;
    if (count->is_under_translation && !(is_near && count->has_own_cost))
        return changed;
    return is_near ? NULL
                   : "the run was too short for the kernel to tell user time from its own; "
                     "`cycles:uk` has both";
}

void th_counts_withhold(struct th_count *counts, size_t total) {
    for (struct th_count *count = counts; count < counts + total; count++) {
        const char *reason = reason_to_withhold(count);
        if (reason)
            *count =
                (struct th_count){count->name, reason, ORIGIN_UNAVAILABLE, .unit = count->unit};
    }
}

uint64_t th_scale(uint64_t value, uint64_t enabled, uint64_t running) {
    __uint128_t scaled = (__uint128_t)value * enabled / running;
    return scaled < UINT64_MAX ? (uint64_t)scaled : UINT64_MAX - 1;
}

void th_sum_add(struct th_sum *sum, const struct th_count *part) {
    if (sum->is_spoilt)
        return;
    bool is_known = part->origin != ORIGIN_UNAVAILABLE;
    if (!is_known && part->enabled_ns == 0) {
        *sum = (struct th_sum){.count = *part, .is_spoilt = true};
        return;
    }
    struct th_count before = sum->count;
    bool was_known = before.name && before.origin != ORIGIN_UNAVAILABLE;
    if (!was_known || (is_known && part->origin > before.origin))
        sum->count = *part;
    sum->count.value = part->is_level ? MAX(before.value, part->value) : before.value + part->value;
    sum->count.is_under_translation = before.is_under_translation || part->is_under_translation;
    sum->count.has_own_cost = (before.has_own_cost || part->has_own_cost) &&
                              (before.has_own_cost || !before.is_under_translation) &&
                              (part->has_own_cost || !part->is_under_translation);
    sum->count.own_cost = before.own_cost + part->own_cost;
    sum->count.doubt = before.doubt + part->doubt;
    sum->count.enabled_ns = before.enabled_ns + part->enabled_ns;
    sum->count.running_ns = before.running_ns + part->running_ns;
    sum->counted_ns += is_known ? part->enabled_ns : 0;
}

struct th_count th_sum_result(const struct th_sum *sum) {
    struct th_count count = sum->count;
    if (sum->counted_ns)
        count.value = th_scale(count.value, count.enabled_ns, sum->counted_ns);
    return count;
}

/* ---- Metrics ---- */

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
    {"l1d-load-miss-rate", "of level 1 data reads missed", {"L1-dcache-load-misses"}, "L1-dcache-loads", 100, "%"},
    {"l1i-load-miss-rate", "of level 1 code reads missed", {"L1-icache-load-misses"}, "L1-icache-loads", 100, "%"},
    {"llc-load-miss-rate", "of last-level reads missed", {"LLC-load-misses"}, "LLC-loads", 100, "%"},
    {"dtlb-load-miss-rate", "of data reads missed the TLB", {"dTLB-load-misses"}, "dTLB-loads", 100, "%"},
    {"load-stalls-per-instruction", "cycles of waiting for data", {"load-stalls"}, "instructions", 1, ""},
    {"fetch-stalls-per-instruction", "cycles of waiting for instructions", {"fetch-stalls"},
     "instructions", 1, ""},
    {"load-stall-share", "of cycles waited for data", {"load-stalls"}, "cycles", 100, "%"},
    {"fetch-stall-share", "of cycles waited for instructions", {"fetch-stalls"}, "cycles", 100, "%"},
    {"gflops", "10^9 flops per second", {"flops"}, "wall-time", 1, "GFLOP/s"},
    {"flops-per-cycle", "flops per cycle", {"flops"}, "cycles", 1, ""},
    {"flops-per-byte", "flops per declared byte", {"flops"}, "bytes", 1, ""},
    {"bytes-per-flop", "bytes loaded and stored per flop", {"load-bytes", "store-bytes"}, "flops",
     1, ""},
    {"vector-width", "flops per flop instruction; an FMA doubles it", {"flops"}, "flop-instructions",
     1, ""},
    {"bytes-per-tick", "declared bytes per tick", {"bytes"}, "ticks", 1, ""},
    {"bytes-per-allocation", "bytes asked for on average", {"allocated-bytes"}, "allocations", 1, ""},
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

/* A model's stalls are a share of its own cycles. */
static const struct th_count *find_denominator(const struct th_metric *metric,
                                               const struct th_count *counts, size_t total) {
    const struct th_count *above = find(metric->numerator[0], counts, total), *modelled = NULL;
    if (above && above->origin == ORIGIN_MODELLED && strcmp(metric->denominator, "cycles") == 0)
        modelled = find("cycles-modelled", counts, total);
    return modelled ?: find(metric->denominator, counts, total);
}

bool th_metric_applies(const struct th_metric *metric, const struct th_count *counts,
                       size_t count_total) {
    return find_denominator(metric, counts, count_total) &&
           find(metric->numerator[0], counts, count_total) &&
           (!metric->numerator[1] || find(metric->numerator[1], counts, count_total));
}

bool th_metric_mixes_model_and_machine(const struct th_metric *metric,
                                       const struct th_count *counts, size_t count_total) {
    const struct th_count *above = find(metric->numerator[0], counts, count_total);
    const struct th_count *below = find_denominator(metric, counts, count_total);
    return above && below && above->origin == ORIGIN_MODELLED && below->origin != ORIGIN_MODELLED &&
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
    take(find_denominator(metric, counts, count_total), &below, ratio);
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
