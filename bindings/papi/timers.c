/* Elapsed time and the thread's CPU time. Their cycles are of a clock that keeps one rate. */
#include "machine/clock.h"

#include <papi.h>
#include <tallyho.h>

static long long to_cycles(long long ns) {
    static uint64_t cycles_per_ns; /* fixed point, as a double would round a long uptime */
    enum { FRACTION_BITS = 32 };
    if (UNLIKELY(!LOAD(cycles_per_ns)))
        STORE(cycles_per_ns, (uint64_t)(th_clock_core_ghz() * (1ULL << FRACTION_BITS)));
    return (long long)((__uint128_t)ns * LOAD(cycles_per_ns) >> FRACTION_BITS);
}

long long PAPI_get_real_nsec(void) {
    return (long long)tallyho_clock_ns();
}

long long PAPI_get_real_usec(void) {
    return (long long)(tallyho_clock_ns() / NS_PER_US);
}

long long PAPI_get_real_cyc(void) {
    return to_cycles(PAPI_get_real_nsec());
}

long long PAPI_get_virt_nsec(void) {
    return (long long)th_system_ns(CLOCK_THREAD_CPUTIME_ID);
}

long long PAPI_get_virt_usec(void) {
    return PAPI_get_virt_nsec() / (long long)NS_PER_US;
}

long long PAPI_get_virt_cyc(void) {
    return to_cycles(PAPI_get_virt_nsec());
}
