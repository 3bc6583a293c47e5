#include "base/uncounted.h"

#include "base/error.h"

#include <tallyho.h>

enum { MOST_RANGES = 64 };

/* For threads that come under translation later. A range is whole once it has its end. */
static struct tr_range ranges[MOST_RANGES];
static size_t range_count; /* may overshoot */

static bool is_listed(uint64_t start) {
    for (size_t i = 0; i < MOST_RANGES; i++)
        if (ACQUIRE(ranges[i].end) && ranges[i].start == start)
            return true;
    return false;
}

UNCOUNTED bool th_uncounted_add(struct tr_range range) {
    if (!is_listed(range.start)) {
        size_t index = __atomic_fetch_add(&range_count, 1, __ATOMIC_RELAXED);
        if (index >= MOST_RANGES)
            return false;
        ranges[index].start = range.start;
        PUBLISH(ranges[index].end, range.end);
    }
    tr_uncount(range);
    return true;
}

/* A call is known by its first instruction. */
UNCOUNTED int tallyho_exclude_function(void (*function)(void)) {
    if (!function)
        return FAIL(EINVAL, "the function to exclude is NULL");
    if (!th_uncounted_add((struct tr_range){(uintptr_t)function, (uintptr_t)function + 1}))
        return FAIL(ENOSPC, "too many functions are excluded; exclude only the outermost ones");
    return 0;
}

__attribute__((constructor(101))) void th_uncounted_announce(void) {
    tr_uncount(th_uncounted_section());
    for (size_t i = 0; i < MOST_RANGES; i++)
        if (ACQUIRE(ranges[i].end))
            tr_uncount(ranges[i]);
}
