#include "base/uncounted.h"

enum { MOST_MODULES = 16 };

static struct tr_range modules[MOST_MODULES];
static size_t module_count; /* may overshoot */

UNCOUNTED void th_uncounted_add(struct tr_range range) {
    size_t index = __atomic_fetch_add(&module_count, 1, __ATOMIC_RELAXED);
    if (index < MOST_MODULES) {
        modules[index].start = range.start;
        PUBLISH(modules[index].end, range.end);
    }
    tr_uncount(range);
}

__attribute__((constructor(101))) void th_uncounted_announce(void) {
    tr_uncount(th_uncounted_section());
    for (size_t i = 0; i < MOST_MODULES; i++)
        if (ACQUIRE(modules[i].end))
            tr_uncount(modules[i]);
}
