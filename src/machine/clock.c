#include "machine/clock.h"

#include "base/files.h"
#include "base/text.h"
#include "base/uncounted.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <tallyho.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* ---- Ticks ---- */

#define CLOCKSOURCES "/sys/devices/system/clocksource/clocksource0/"

enum kind { KIND_UNKNOWN, KIND_COUNTER, KIND_SYSTEM };

static pthread_once_t chosen = PTHREAD_ONCE_INIT, calibrated = PTHREAD_ONCE_INIT;
static enum kind kind;
static const char *unfit_reason;
/* th_counter_ticks() and CLOCK_MONOTONIC_RAW, read together. */
struct moment {
    uint64_t ticks, ns;
};

static struct moment first_moment;
static uint64_t rate_hz;
static uint64_t ns_per_tick; /* fixed point */
enum { FRACTION_BITS = 48 };

#ifdef __x86_64__
#define COUNTER_NAME "tsc"

static bool lists_tsc(const char *file) {
    char names[256], *rest = names;
    th_read_text(names, sizeof names, CLOCKSOURCES "%s", file);
    for (const char *name; (name = strsep(&rest, " "));)
        if (strcmp(name, "tsc") == 0)
            return true;
    return false;
}

/* The kernel checks that the counter is steady and in step across cores, and withdraws it when
 * it is not. A guest may prefer its hypervisor's clock and still have a sound counter. */
static const char *counter_fault(void) {
    if (lists_tsc("current_clocksource"))
        return NULL;
    unsigned a, b, c, features = 0;
    if (!__get_cpuid(0x80000007, &a, &b, &c, &features) || !(features & 1U << 8))
        return "the CPU does not promise a time-stamp counter of constant rate";
    if (!lists_tsc("available_clocksource"))
        return "the kernel does not vouch for the time-stamp counter";
    return NULL;
}
#else
#define COUNTER_NAME "cntvct"

/* The architecture fixes the rate, and the kernel traps reads on cores with errata. */
static const char *counter_fault(void) {
    return NULL;
}
#endif

ALWAYS_INLINE uint64_t read_ticks(bool from_counter) {
    return LIKELY(from_counter) ? th_counter_ticks() : th_system_ns(CLOCK_MONOTONIC);
}

/* Takes the tightest of several tries, since any one may be interrupted. */
static struct moment read_together(clockid_t clock, bool with_counter) {
    struct moment best = {0};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < 16; i++) {
        uint64_t before = read_ticks(with_counter);
        uint64_t ns = th_system_ns(clock);
        uint64_t spread = read_ticks(with_counter) - before;
        if (spread < tightest) {
            tightest = spread;
            best = (struct moment){before + spread / 2, ns};
        }
    }
    return best;
}

static struct moment moment_now(void) {
    return read_together(CLOCK_MONOTONIC_RAW, true);
}

/* 1 for the system clock, or 0. */
static int read_setting(void) {
    return th_choose("TALLYHO_CLOCK", th_setting("TALLYHO_CLOCK") ?: "auto",
                     (const char *const[]){"auto", "system", NULL});
}

int th_clock_check_setting(void) {
    int choice = read_setting();
    return MIN(choice, 0);
}

/* Reading the clock cannot fail, so here a bad value can only be reported. */
static bool is_system_asked_for(void) {
    int choice = read_setting();
    if (choice < 0)
        th_complain("%s", tallyho_error());
    return choice == 1;
}

static void choose(void) {
    int saved_errno = errno;
    unfit_reason =
        is_system_asked_for() ? "TALLYHO_CLOCK asks for the system clock" : counter_fault();
    if (!unfit_reason)
        first_moment = moment_now();
    PUBLISH(kind, unfit_reason ? KIND_SYSTEM : KIND_COUNTER);
    errno = saved_errno;
}

const char *th_clock_unfit_reason(void) {
    pthread_once(&chosen, choose);
    return unfit_reason;
}

/* The rate is measured against the kernel's clock, since the nominal one can be 0.25% off. The
 * time since start-up serves as the window, unless the machine could have slept in it. */
static uint64_t measure_rate(void) {
    struct moment start = first_moment, end = moment_now();
    if (th_system_ns(CLOCK_BOOTTIME) > th_system_ns(CLOCK_MONOTONIC) + NS_PER_MS ||
        end.ns - start.ns > 10 * NS_PER_SECOND)
        start = end;
    while (end.ns - start.ns < NS_PER_MS)
        end = moment_now();
    __uint128_t hz = (__uint128_t)(end.ticks - start.ticks) * NS_PER_SECOND / (end.ns - start.ns);
    return (uint64_t)hz;
}

static void calibrate(void) {
    rate_hz = th_clock_unfit_reason() ? NS_PER_SECOND : measure_rate();
    PUBLISH(ns_per_tick, (uint64_t)(((__uint128_t)NS_PER_SECOND << FRACTION_BITS) / rate_hz));
}

UNCOUNTED uint64_t tallyho_clock_rate_hz(void) {
    if (UNLIKELY(!ACQUIRE(ns_per_tick)))
        pthread_once(&calibrated, calibrate);
    return rate_hz;
}

UNCOUNTED uint64_t tallyho_clock_ticks(void) {
    if (UNLIKELY(ACQUIRE(kind) == KIND_UNKNOWN))
        pthread_once(&chosen, choose);
    return read_ticks(kind == KIND_COUNTER);
}

UNCOUNTED uint64_t tallyho_clock_ticks_to_ns(uint64_t ticks) {
    tallyho_clock_rate_hz();
    __uint128_t half = (__uint128_t)1 << (FRACTION_BITS - 1);
    return (uint64_t)(((__uint128_t)ticks * ns_per_tick + half) >> FRACTION_BITS);
}

UNCOUNTED uint64_t tallyho_clock_ns(void) {
    /* The rate comes first, so that measuring it is not part of the caller's first interval. */
    tallyho_clock_rate_hz();
    return tallyho_clock_ticks_to_ns(tallyho_clock_ticks());
}

UNCOUNTED const char *tallyho_clock_name(void) {
    return th_clock_unfit_reason() ? "system" : COUNTER_NAME;
}

/* ---- The time of day ---- */

static uint64_t ns_at_tick_zero; /* modulo 2^64 */

static void tie_clocks(void) {
    struct moment now = read_together(CLOCK_REALTIME, !th_clock_unfit_reason());
    ns_at_tick_zero = now.ns - tallyho_clock_ticks_to_ns(now.ticks);
}

uint64_t th_calendar_ns(uint64_t ticks) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tie_clocks);
    return ns_at_tick_zero + tallyho_clock_ticks_to_ns(ticks);
}

/* ---- The core's speed ----
 * Its true clock, from loops whose cycles are known. The time-stamp counter will not do: it runs at
 * the nominal rate, which a core commonly passes by a third. */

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

static void measure_speed(void) {
    struct moment start = moment_now();
    speed.ghz = 1 / step_ns(additions, 1000);
#ifdef __x86_64__
    /* A neighbour on the same core holds up additions more, and small cores multiply slowly. */
    double by_multiplying = 3 / step_ns(multiplications, 400);
    speed.ghz = MAX(speed.ghz, by_multiplying);
    speed.operation_ns = step_ns(operations, 400) / OPERATIONS;
#endif
    struct moment end = moment_now();
    speed.counter_ghz = (double)(end.ticks - start.ticks) / (double)MAX(end.ns - start.ns, 1);
}

const struct th_core_speed *th_core_speed(void) {
    static pthread_once_t measured = PTHREAD_ONCE_INIT;
    pthread_once(&measured, measure_speed);
    return &speed;
}

UNCOUNTED double th_clock_core_ghz(void) {
    return th_core_speed()->ghz;
}
