/* Reads a counter through its mapped page, without a system call. Only the measured thread may. */
#pragma once

#include "count/sources/perf/kernel.h"
#include "count/sources/shortcut.h"
#include "machine/clock.h"

struct th_page_reading {
    uint64_t value, running_ns;
    int64_t missed_ns;      /* below 0 when the kernel has running exceed enabled */
    bool times_are_current; /* else they date from when the kernel last touched the counter */
    struct th_shortcut shortcut;
};

/* The time since the kernel wrote the page, by the conversion that linux/perf_event.h gives. */
ALWAYS_INLINE uint64_t th_page_age_ns(const volatile struct perf_event_mmap_page *page) {
    uint64_t ticks = th_counter_ticks();
    if (page->cap_user_time_short) {
        uint64_t base = page->time_cycles;
        ticks = base + ((ticks - base) & page->time_mask);
    }
    uint64_t ns = (uint64_t)((__uint128_t)ticks * page->time_mult >> page->time_shift % 64);
    int64_t age_ns = (int64_t)(page->time_offset + ns);
    return (uint64_t)MAX(age_ns, 0);
}

/* A thread can move to another kind of core between choosing a register and reading it, and is
 * killed if it may not read that register there. Intel's kinds all have six general counters and
 * three fixed ones. The arm64 kernel supports user reads only for a thread pinned to one kind. */
static inline bool th_register_is_on_every_core(uint32_t number) {
#ifdef __x86_64__
    enum { FIRST_FIXED = 1 << 30 };
    return number < 6 || number - FIRST_FIXED < 3;
#else
    (void)number;
    return false;
#endif
}

/* False when the counter is not in a register that we may read just now: use read(2). Times are
 * brought up to date only `with_times`. */
ALWAYS_INLINE bool th_page_read(const volatile struct perf_event_mmap_page *page, bool is_hybrid,
                                bool with_times, struct th_page_reading *reading) {
    struct th_shortcut *shortcut = &reading->shortcut;
    shortcut->lock = &page->lock;
    do {
        shortcut->sequence = page->lock;
        /* The index decides: arm64 claims cap_user_rdpmc even when reading would raise SIGILL. */
        uint32_t index = page->index;
        if (index == 0 || !page->cap_user_rdpmc ||
            (is_hybrid && !th_register_is_on_every_core(index - 1)))
            return false;
        shortcut->selector = th_register_selector(index - 1);
        shortcut->unused_bits = (64U - page->pmc_width) % 64;
        shortcut->offset = (uint64_t)page->offset;

        reading->running_ns = page->time_running;
        reading->missed_ns = (int64_t)(page->time_enabled - reading->running_ns);
        reading->times_are_current = with_times && page->cap_user_time;
        if (reading->times_are_current)
            reading->running_ns += th_page_age_ns(page);
    } while (!th_shortcut_read(shortcut, &reading->value));
    return true;
}
