#include "events/count.h"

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
