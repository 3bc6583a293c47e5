/* The cycles that `tallyho stat` estimates, over those of native runs. */
#include "workloads.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>

enum { RUNS = 5 };

static const struct workload short_runs[] = {
    {"python3 -c pass", WORDS("/usr/bin/python3", "-c", "pass"), 0},
    {"cc -O2 -c, an empty file", WORDS("cc", "-O2", "-c", "-xc", "/dev/null", "-o", "empty.o"), 0},
    {"gzip -6, 1.5 MB", WORDS("gzip", "-6", "-c", "small.txt"), 0},
};

static const char *const *const once =
    WORDS("tallyho", "stat", "--translate", "always", "-o", "ours.json", "--");
static const char *const *const repeated =
    WORDS("tallyho", "stat", "--translate", "always", "-r", "5", "-o", "ours.json", "--");

/* A longer chain than tallyho's own, and timed by CPU time. A multiplication takes three cycles. */
static double core_ghz(void) {
    enum { STEPS = 10000000 };
    uint32_t product = 1;
    clock_t start = clock();
    for (int i = 0; i < STEPS; i++) {
        product *= product;
        __asm__ volatile("" : "+r"(product));
    }
    return 3.0 * STEPS / ((double)(clock() - start) * 1e9 / CLOCKS_PER_SEC);
}

/* By the PMU if there is one, and else from user time. */
static double native_cycles(const char *const *command) {
    struct perf_event_attr cycles = {.size = sizeof cycles,
                                     .config = PERF_COUNT_HW_CPU_CYCLES,
                                     .inherit = 1,
                                     .exclude_kernel = 1,
                                     .exclude_hv = 1};
    int counter = (int)syscall(SYS_perf_event_open, &cycles, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    double user_ms = run(native, command).user_ms;
    uint64_t counted = 0;
    if (counter >= 0 && (read(counter, &counted, sizeof counted) < 0 || close(counter) < 0))
        return NAN;
    return counted ? (double)counted : user_ms * 1e6 * core_ghz();
}

/* NAN if they were withheld. */
static double our_cycles(const char *const *wrapper, const char *const *command) {
    run(wrapper, command);
    return saved_count("ours.json", "cycles");
}

/* The kernel samples user time, so a short run's is right only on average. */
static double show_truth(const struct workload *workload) {
    double truth = 0, ours = 0;
    int shown = 0;
    for (int i = 0; i < RUNS; i++) {
        truth += native_cycles(workload->words) / RUNS;
        double cycles = our_cycles(once, workload->words);
        shown += !isnan(cycles);
        ours += isnan(cycles) ? 0 : cycles;
    }
    double ratio = shown ? ours / shown / truth : NAN;
    printf("  %-32s %9.0f M %4d of %d", workload->name, truth / 1e6, shown, RUNS);
    if (shown)
        printf(" %8.2f", ratio);
    else
        printf(" %8s", "withheld");
    printf(" %10.2f\n", our_cycles(repeated, workload->words) / truth);
    return fabs(ratio - 1);
}

int main(void) {
    double furthest = 0;
    set_up_workloads();
    printf("  %-32s %11s %9s %8s %10s\n", "", "native", "shown", "stat", "stat -r 5");
    for (size_t i = 0; i < LENGTH(workloads); i++)
        furthest = fmax(furthest, show_truth(&workloads[i]));
    for (size_t i = 0; i < LENGTH(short_runs); i++)
        furthest = fmax(furthest, show_truth(&short_runs[i]));
    printf("  %-54s %8.2f", "largest error in what `stat` showed", furthest);
    judge(furthest, 0.15);
    return 0;
}
