/* Ticks: the time-stamp counter where it is fit to measure time, else the system clock. */
#pragma once

#include "base/common.h"

#include <sys/time.h>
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

static inline uint64_t th_timeval_ns(struct timeval time) {
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_usec * NS_PER_US;
}

/* Why ticks are not th_counter_ticks(), or NULL when they are. */
const char *th_clock_unfit_reason(void);

/* Fails if $TALLYHO_CLOCK names no clock. */
int th_clock_check_setting(void);

/* The period of the kernel's timer interrupt, at which it samples user and system time. */
static inline uint64_t th_kernel_tick_ns(void) {
    struct timespec period = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &period);
    return (uint64_t)period.tv_nsec;
}

/* Ticks as nanoseconds since 1970. A process ties the two clocks together only once, so the
 * distances between its answers are those of the ticks, even if the time of day is then set. */
uint64_t th_calendar_ns(uint64_t ticks);

struct th_core_speed {
    double ghz;          /* the core's own clock, which boosts and throttles */
    double counter_ghz;  /* that of th_counter_ticks() */
    double operation_ns; /* what one more operation adds to code that fills the core; x86-64 only */
};

/* Measured once in each process, in about 0.2 ms. */
const struct th_core_speed *th_core_speed(void);

FOR_PAPI double th_clock_core_ghz(void);
