/* The core's true clock, from loops whose cycles are known. The time-stamp counter will not do: it
 * runs at the nominal rate, which a core commonly passes by a third. */
#include "base/uncounted.h"
#include "machine/clock.h"

#include <pthread.h>

enum { UNROLLED = 32, TRIES = 6 };

#define SPELL(number) #number
#define REPEATED(count, text) ".rept " SPELL(count) "\n\t" text "\n\t.endr"
#define KERNEL_OF(name, text)                                                                      \
    static void name(long turns) {                                                                 \
        uint64_t value = 1, memory[UNROLLED] = {0};                                                \
        for (; turns > 0; turns--)                                                                 \
            __asm__ volatile(".set place, 0\n\t" REPEATED(32, text)                                \
                             : "+r"(value), "+m"(memory)                                           \
                             : "r"(memory)                                                         \
                             : "cc");                                                              \
    }

#ifdef __x86_64__
/* Each waits for the last: one cycle, and three. Newer cores fold additions of constants. */
KERNEL_OF(additions, "add %0, %0")
KERNEL_OF(multiplications, "imul %k0, %k0")

/* These wait for nothing, so only the core's width limits them. An increment is two operations. */
enum { OPERATIONS = 4 + 2 };
KERNEL_OF(operations, REPEATED(4, "xor %k0, %k0") "\n\tincq place(%2)\n\t.set place, place + 8")
#else
KERNEL_OF(additions, "add %0, %0, %0")
#endif

/* Any one try may be interrupted. */
static double least_ns(void (*kernel)(long), long turns) {
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        uint64_t start = th_system_ns(CLOCK_MONOTONIC_RAW);
        kernel(turns);
        uint64_t ns = th_system_ns(CLOCK_MONOTONIC_RAW) - start;
        least = MIN(least, ns);
    }
    return (double)least;
}

/* The time of no turns is that of reading the clock. */
static double step_ns(void (*kernel)(long), long turns) {
    double ns = least_ns(kernel, turns) - least_ns(kernel, 0);
    return MAX(ns, 1) / (double)(turns * UNROLLED);
}

static struct th_core_speed speed;

static void measure(void) {
    struct th_moment start = th_clock_moment();
    speed.ghz = 1 / step_ns(additions, 1000);
#ifdef __x86_64__
    /* A neighbour on the same core holds up additions more, and small cores multiply slowly. */
    double by_multiplying = 3 / step_ns(multiplications, 400);
    speed.ghz = MAX(speed.ghz, by_multiplying);
    speed.operation_ns = step_ns(operations, 400) / OPERATIONS;
#endif
    struct th_moment end = th_clock_moment();
    speed.counter_ghz = (double)(end.ticks - start.ticks) / (double)MAX(end.ns - start.ns, 1);
}

const struct th_core_speed *th_core_speed(void) {
    static pthread_once_t measured = PTHREAD_ONCE_INIT;
    pthread_once(&measured, measure);
    return &speed;
}

UNCOUNTED double th_clock_core_ghz(void) {
    return th_core_speed()->ghz;
}
