/* Reads a counter through its mapped page, without a system call. Only the measured thread may. */
#pragma once

#include "sources/perf/kernel.h"
#include "sources/shortcut.h"

struct th_page_reading {
    uint64_t value, enabled_ns, running_ns;
    bool times_are_current; /* else they date from when the kernel last touched the counter */
    struct th_shortcut shortcut;
};

/* False when the counter is not in a register that we may read just now: use read(2). Times are
 * brought up to date only `with_times`. */
bool th_page_read(const volatile struct perf_event_mmap_page *page, bool with_times,
                  struct th_page_reading *reading);
