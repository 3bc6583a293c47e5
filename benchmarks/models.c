/* The cache model beside Cachegrind's, at one geometry: its speed, and its level 1 data misses.
 * Then the branch model, on a loop that does little but branch. */
#include "workloads.h"

static const char every_cache_event[] = "@dcache,l1d-hits,l1i-misses,@l2,llc-misses,dtlb-misses";
static const char *const *const modelled =
    WORDS("tallyho", "stat", "-e", every_cache_event, "-o", "ours.json", "--cache-model",
          "l1d=32K/8,l1i=32K/8,l2=512K/8,llc=8M/16", "--");
static const char *const *const cachegrind =
    WORDS("valgrind", "--tool=cachegrind", "--cache-sim=yes", "--D1=32768,8,64", "--I1=32768,8,64",
          "--LL=8388608,16,64", "--cachegrind-out-file=peer.txt");

/* Cachegrind's summary has Ir I1mr ILmr Dr D1mr DLmr Dw D1mw DLmw. */
static double difference_in_misses(void) {
    double ours = saved_count("ours.json", "l1d-misses");
    return 100 * (ours / sum_after("peer.txt", "summary:", 1 << 4 | 1 << 7) - 1);
}

static void show_caches(void) {
    double product = 1, slowest = 0, furthest = 0;
    size_t count = LENGTH(workloads);
    printf("  %-32s %8s %11s %12s\n", "CPU time over native", "tallyho", "Cachegrind",
           "L1D misses");
    for (const struct workload *at = workloads; at < workloads + count; at++) {
        struct cost alone, ours;
        contest(native, modelled, short_form(at), 3, &alone, &ours);
        double peer_ms = run(cachegrind, short_form(at)).cpu_ms, ratio = ours.cpu_ms / alone.cpu_ms;
        double difference = difference_in_misses();
        printf("  %-32s %8.1f %11.1f %+10.2f %%\n", at->name, ratio, peer_ms / alone.cpu_ms,
               difference);
        product *= ratio;
        slowest = fmax(slowest, ratio);
        furthest = fmax(furthest, fabs(difference));
    }
    double mean = pow(product, 1 / (double)count);
    printf("  %-32s %8.1f", "geometric mean", mean);
    judge(mean, 6);
    printf("  %-32s %8.1f", "worst", slowest);
    judge(isnan(mean) ? NAN : slowest, 15);
    printf("  %-32s %8.2f", "largest difference in misses, %", furthest);
    judge(isnan(mean) ? NAN : furthest, 2);
}

static void show_branches(void) {
    const char *const *command = WORDS("pairs", "vector", "slow");
    struct cost alone, ours;
    contest(native, WORDS("tallyho", "stat", "--translate", "always", "-e", "@branch", "--"),
            command, 3, &alone, &ours);
    struct cost peer = run(WORDS("valgrind", "--tool=cachegrind", "--cache-sim=no",
                                 "--branch-sim=yes", "--cachegrind-out-file=/dev/null"),
                           command);
    printf("  %-32s %8.1f %11.1f", "branches alone, a scalar loop", ours.cpu_ms / alone.cpu_ms,
           peer.cpu_ms / alone.cpu_ms);
    judge(ours.cpu_ms / alone.cpu_ms, 5);
}

int main(void) {
    set_up_workloads();
#ifdef __x86_64__
    /* Valgrind shows OpenBLAS this CPU, and misses can be compared only for one kernel. */
    if (__builtin_cpu_supports("avx2"))
        setenv("OPENBLAS_CORETYPE", "Haswell", 1);
#endif
    show_caches();
    show_branches();
    return 0;
}
