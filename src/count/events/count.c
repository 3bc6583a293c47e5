#include "count/events/count.h"

const char *th_origin_name(enum th_origin origin) {
    static const char *const names[] = {
        [ORIGIN_CLOCK] = "clock",         [ORIGIN_KERNEL] = "kernel",
        [ORIGIN_HARDWARE] = "hardware",   [ORIGIN_TRANSLATED] = "translated",
        [ORIGIN_DECLARED] = "declared",   [ORIGIN_MODELLED] = "modelled",
        [ORIGIN_ESTIMATED] = "estimated", [ORIGIN_UNAVAILABLE] = "unavailable"};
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
    if (count->origin != ORIGIN_ESTIMATED && count->origin != ORIGIN_HARDWARE)
        return NULL;
    bool is_near =
        (double)count->doubt <= TOLERANCE * ((double)count->value - (double)count->doubt);
    if (count->is_under_translation && !(is_near && count->has_own_cost))
        return "translation may have changed it by more than 15%; " NATIVE_REMEDY;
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
