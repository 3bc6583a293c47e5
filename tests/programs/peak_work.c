/* Regions that declare work, for the tests of the peak. */
#include "scenarios.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tallyho.h>

#define DOUBLE TALLYHO_PRECISION_DOUBLE
#define SINGLE TALLYHO_PRECISION_SINGLE

static void declare(const char *name, uint64_t flops, uint64_t bytes, tallyho_precision precision,
                    unsigned threads) {
    TALLYHO_SCOPE(name);
    CHECK(tallyho_region_work_as(flops, bytes, precision, threads) == 0);
    usleep(2000);
}

static void one(void) {
    declare("work", 1000, 8000, DOUBLE, 0);
}

/* Long enough to have a rate under translation, even if the translator has to wait for a CPU. */
static void lasting(void) {
    TALLYHO_SCOPE("work");
    CHECK(tallyho_region_work_as(1000, 8000, DOUBLE, 0) == 0);
    usleep(300000);
}

static void kinds(void) {
    declare("streams", 1000, 8000, DOUBLE, 1);
    declare("computes", 100000, 100, SINGLE, 1);
    declare("shared", 8000, 8000, DOUBLE, 100000);
    TALLYHO_BEGIN("mixed");
    declare("half", 1000, 16, DOUBLE, 1);
    declare("half", 1000, 16, SINGLE, 1);
    TALLYHO_END("mixed");
    TALLYHO_BEGIN("idle");
    CHECK(tallyho_region_work_as(1, 1, (tallyho_precision)2, 1) < 0);
    TALLYHO_END("idle");
}

static void without_bytes(void) {
    one();
    declare("bare", 1000, 0, DOUBLE, 1);
}

static void without_flops(void) {
    declare("copy", 0, 1000, DOUBLE, 1);
}

/* Each turn does 2 flops for 64 bytes, or 128 for 8. */
static void counted(void) {
    static volatile double input = 1, output;
    for (int steps = 1; steps <= 64; steps += 63) {
        TALLYHO_SCOPE(steps == 1 ? "streams" : "computes");
        double value = 1;
        for (int turn = 0; turn < 1000; turn++) {
            double factor = input;
            for (int i = 0; steps == 1 && i < 7; i++)
                factor = input;
            for (int step = 0; step < steps; step++)
                value = value * factor + 1;
        }
        output = value;
    }
    (void)output;
}

static void too_much(void) {
    declare("work", UINT64_C(1) << 60, 8, DOUBLE, 1);
}

/* Declares the flops that make its rate $GFLOPS, or a little less if it is held up. */
static void at_rate(void) {
    TALLYHO_SCOPE("work");
    uint64_t start_ns = tallyho_clock_ns();
    usleep(50000);
    double flops = strtod(getenv("GFLOPS") ?: "", NULL) * (double)(tallyho_clock_ns() - start_ns);
    CHECK(tallyho_region_work((uint64_t)flops, 0) == 0);
}

static void at_rate_midway(void) {
    at_rate();
    CHECK(tallyho_regions_save("midway.json") == 0);
}

static void cleared(void) {
    declare("work", 1000, 1 << 30, SINGLE, 2);
    tallyho_regions_clear();
    one();
}

static void undeclared(void) {
    TALLYHO_SCOPE("sum");
    volatile float sum = 0;
    for (int i = 0; i < 1000; i++)
        sum += 1;
    (void)sum;
}

static void half_precision(void) {
    TALLYHO_SCOPE("sum");
#ifdef __x86_64__
    __asm__ volatile("vdpbf16ps %%xmm0, %%xmm0, %%xmm0" ::: "xmm0");
#endif
}

/* As if three other threads did as much as this one. */
static void shared(void) {
    TALLYHO_SCOPE("call");
    undeclared();
    CHECK(tallyho_region_work_as(4000, 8000, SINGLE, 4) == 0);
}

static void left_open(void) {
    TALLYHO_BEGIN("work");
    CHECK(tallyho_region_work(UINT64_C(1) << 60, 8) == 0);
}

static void midway(void) {
    one();
    CHECK(tallyho_regions_save("midway.json") == 0);
}

static void signalled(void) {
    CHECK(tallyho_regions_print_on_signal(SIGUSR1) == 0);
    one();
    raise(SIGUSR1);
    tallyho_regions_clear(); /* waits for the table */
    _exit(0);
}

static void forked(void) {
    if (fork() == 0)
        one();
    else
        wait(NULL);
}

static void *run_on(void *unused) {
    for (;;)
        usleep(1000);
    return unused;
}

static void *wait_for_work(void *unused) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    for (;;)
        pthread_cond_wait(&has_work, &lock);
    return unused;
}

static void beside(void *(*other)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, other, NULL) == 0);
    usleep(100000);
    one();
}

static void beside_runner(void) {
    beside(run_on);
}

static void beside_pool(void) {
    beside(wait_for_work);
}

/* Leaves itself 4 MiB of address space. */
static void cramped(void) {
    one();
    unsigned long pages = 0;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes && fscanf(sizes, "%lu", &pages) == 1);
    fclose(sizes);
    rlim_t bytes = pages * (rlim_t)getpagesize() + (4 << 20);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) == 0);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {{"one", one},
                                                {"lasting", lasting},
                                                {"kinds", kinds},
                                                {"without-bytes", without_bytes},
                                                {"without-flops", without_flops},
                                                {"counted", counted},
                                                {"too-much", too_much},
                                                {"at-rate", at_rate},
                                                {"at-rate-midway", at_rate_midway},
                                                {"cleared", cleared},
                                                {"undeclared", undeclared},
                                                {"half-precision", half_precision},
                                                {"shared", shared},
                                                {"left-open", left_open},
                                                {"midway", midway},
                                                {"signalled", signalled},
                                                {"forked", forked},
                                                {"beside-runner", beside_runner},
                                                {"beside-pool", beside_pool},
                                                {"cramped", cramped},
                                                {0}};
    return play(scenarios, argc, argv);
}
