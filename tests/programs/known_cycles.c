/* usage: known_cycles SCENE
 *
 * Work whose cycles follow from the processor's manuals: a 32-bit multiplication that waits for the
 * last one takes three. */
#include "scenarios.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/prctl.h>
#include <tallyho.h>

/* Three cycles and two flops for each step. */
static void multiply(long steps) {
#ifdef __x86_64__
    uint32_t product = 1;
    for (long i = 0; i < steps; i += 20)
        __asm__ volatile(
            ".rept 20\n\timul %0, %0\n\txorps %%xmm0, %%xmm0\n\taddpd %%xmm0, %%xmm0\n\t"
            ".endr"
            : "+r"(product)
            :
            : "xmm0", "cc");
#else
    (void)steps;
#endif
}

static void chain(void) {
    multiply(200000000);
}

static void brief(void) {
    multiply(1000);
}

/* A turn of its two blocks takes three cycles, and half as long as an addition to memory. */
static void tight(void) {
#ifdef __x86_64__
    uint32_t product = 1;
    for (long i = 0; i < 100000000; i++)
        __asm__ volatile("test %1, %1\n\tjs 1f\n\timul %0, %0\n1:" : "+r"(product) : "r"(i) : "cc");
#endif
}

static void kernel(void) {
    static char buffer[1 << 20];
    int source = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    for (int i = 0; i < 64; i++)
        CHECK(read(source, buffer, sizeof buffer) > 0);
}

static void regions(void) {
    for (int i = 0; i < 1000; i++) {
        TALLYHO_SCOPE("tiny");
        tallyho_region_work(40, 0);
        multiply(20);
    }
    TALLYHO_SCOPE("long");
    tallyho_region_work(400000000, 0);
    chain();
}

/* After time in the kernel, prints the mean cycles of many short stretches, and how many of them
 * had under half of the true number. */
static void stretches(const char *events) {
    enum { COUNT = 2000, STEPS = 20000 };
    tallyho_counters *counters;
    uint64_t before[2], after[2], low = 0, sum = 0;
    CHECK(tallyho_counters_open(&counters, events, NULL) == 0);
    kernel();
    for (size_t i = 0; i < COUNT; i++) {
        CHECK(tallyho_counters_read(counters, before) == 0);
        multiply(STEPS);
        CHECK(tallyho_counters_read(counters, after) == 0);
        uint64_t cycles = after[0] - before[0];
        low += cycles < 3 * STEPS / 2;
        sum += cycles;
    }
    printf("%" PRIu64 " %" PRIu64 "\n", sum / COUNT, low);
    tallyho_counters_close(counters);
}

static void native_set(void) {
    stretches("cycles");
}

static void modelled_set(void) {
    stretches("cycles,l1i-misses");
}

static void own_set(void) {
    tallyho_counters *counters;
    CHECK(tallyho_counters_open(&counters, "load-bytes", NULL) == 0);
    brief();
    tallyho_counters_close(counters);
}

/* Ends without the C library's help, which might read the clock. */
static void no_counter(void) {
    CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    chain();
    _exit(0);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {{"chain", chain},
                                                {"brief", brief},
                                                {"tight", tight},
                                                {"kernel", kernel},
                                                {"regions", regions},
                                                {"native-set", native_set},
                                                {"modelled-set", modelled_set},
                                                {"own-set", own_set},
                                                {"no-counter", no_counter},
                                                {0}};
    return play(scenarios, argc, argv);
}
