/* Ticks: the time-stamp counter where it is fit to measure time, else the system clock. */
#pragma once

#include "base/common.h"

#include <time.h>

ALWAYS_INLINE uint64_t th_counter_ticks(void) {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    /* Without the barrier the read may be made long before the code that precedes it. */
    uint64_t ticks;
    __asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
#error "tallyho runs on x86-64 and arm64"
#endif
}

static inline uint64_t th_system_ns(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* Why ticks are not th_counter_ticks(), or NULL when they are. */
const char *th_clock_unfit_reason(void);

/* Cycles that a core runs in a nanosecond, near enough for an estimate. */
FOR_PAPI double th_clock_core_ghz(void);
