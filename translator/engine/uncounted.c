#include "uncounted.h"

#include "cache.h"

static struct buffer ranges;

static struct tr_range *first_range(void) {
    return (struct tr_range *)ranges.start;
}

static struct tr_range *end_of_ranges(void) {
    return first_range() + ranges.used / sizeof(struct tr_range);
}

bool uncounted_starts_at(uint64_t pc) {
    for (const struct tr_range *at = first_range(); at < end_of_ranges(); at++)
        if (is_within(*at, pc))
            return true;
    return false;
}

bool uncounted_add(struct tr_range range) {
    if (range.start >= range.end || uncounted_starts_at(range.start))
        return true;
    if (!buffer_reserve(&ranges, sizeof range))
        return false;
    *(struct tr_range *)buffer_take(&ranges, sizeof range) = range;
    if (blocks_any_in(range))
        cache_flush();
    return true;
}

void uncounted_forget(struct tr_range range) {
    struct tr_range *kept = first_range();
    for (const struct tr_range *at = first_range(); at < end_of_ranges(); at++)
        if (!overlaps(*at, range))
            *kept++ = *at;
    ranges.used = (size_t)((char *)kept - ranges.start);
}
