#include "sources/perf/page.h"

#include "machine/clock.h"

/* The time since the kernel wrote the page, by the conversion that linux/perf_event.h gives. */
static uint64_t ns_since_update(const volatile struct perf_event_mmap_page *page) {
    uint64_t ticks = th_counter_ticks();
    if (page->cap_user_time_short)
        ticks = page->time_cycles + ((ticks - page->time_cycles) & page->time_mask);
    uint64_t ns = (uint64_t)((__uint128_t)ticks * page->time_mult >> page->time_shift);
    return (uint64_t)MAX((int64_t)(page->time_offset + ns), 0);
}

bool th_page_read(const volatile struct perf_event_mmap_page *page, bool with_times,
                  struct th_page_reading *reading) {
    struct th_shortcut *shortcut = &reading->shortcut;
    shortcut->lock = &page->lock;
    do {
        shortcut->sequence = page->lock;
        /* The index decides: arm64 claims cap_user_rdpmc even when reading would raise SIGILL. */
        uint32_t index = page->index;
        if (index == 0 || !page->cap_user_rdpmc)
            return false;
        shortcut->selector = th_register_selector(index - 1);
        shortcut->unused_bits = (64U - page->pmc_width) % 64;
        shortcut->offset = (uint64_t)page->offset;

        reading->times_are_current = with_times && page->cap_user_time;
        uint64_t late_ns = reading->times_are_current ? ns_since_update(page) : 0;
        reading->enabled_ns = page->time_enabled + late_ns;
        reading->running_ns = page->time_running + late_ns;
    } while (!th_shortcut_read(shortcut, &reading->value));
    return true;
}
