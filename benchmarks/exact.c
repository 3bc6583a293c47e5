/* Exact profiles of instructions and calls, beside native runs and Callgrind. Each run looks up all
 * names and lines, and saves its file. */
#include "workloads.h"

#include <sys/stat.h>

static const char *const *const exact =
    WORDS("tallyho", "profile", "--exact", "-e", "instructions", "-o", "exact.json", "--");
static const char *const *const callgrind =
    WORDS("valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out");

/* With Gungraun's caches. */
#define SIMULATION                                                                                 \
    "--tool=callgrind", "--callgrind-out-file=callgrind.out", "--cache-sim=yes",                   \
        "--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"

static double ratio_of(const char *const *wrapper, const struct workload *workload,
                       double native_ms, double *resident_mb) {
    const char *const *words = short_form(workload);
    struct cost cost = run(wrapper, words);
    *resident_mb = cost.resident_mb;
    return cost.cpu_ms / (words == workload->words ? native_ms : run(native, words).cpu_ms);
}

static double megabytes_in(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 ? (double)file.st_size / (1 << 20) : NAN;
}

static void show_workloads(void) {
    double product = 1, peer_product = 1;
    size_t count = LENGTH(workloads);
    printf("  %-32s %10s %8s %10s %8s %10s %8s\n", "CPU time", "native", "tallyho", "Callgrind",
           "MB", "Callgrind", "file MB");
    for (const struct workload *at = workloads; at < workloads + LENGTH(workloads); at++) {
        struct cost peer, ours;
        double peer_mb;
        contest(native, exact, at->words, 5, &peer, &ours);
        double peer_ratio = ratio_of(callgrind, at, peer.cpu_ms, &peer_mb);
        printf("  %-32s %7.0f ms %8.2f %10.1f %8.0f %10.0f %8.1f\n", at->name, peer.cpu_ms,
               ours.cpu_ms / peer.cpu_ms, peer_ratio, ours.resident_mb, peer_mb,
               megabytes_in("exact.json"));
        product *= ours.cpu_ms / peer.cpu_ms;
        peer_product *= peer_ratio;
    }
    double mean = pow(product, 1 / (double)count);
    printf("  %-43s %8.2f %10.1f", "geometric mean", mean, pow(peer_product, 1 / (double)count));
    judge(mean, 2.5);
}

/* Callgrind takes up to a minute for each, so three will do. */
static void show_simulation(void) {
    printf("  %-43s %8s %10s\n", "`tallyho callgrind --cache-sim=yes`", "tallyho", "Callgrind");
    for (const struct workload *at = workloads; at < workloads + LENGTH(workloads); at += 3) {
        double native_ms = run(native, at->words).cpu_ms, unused;
        printf("  %-43s %8.1f %10.1f\n", at->name,
               ratio_of(WORDS("tallyho-valgrind", SIMULATION), at, native_ms, &unused),
               ratio_of(WORDS("valgrind", SIMULATION), at, native_ms, &unused));
    }
}

int main(void) {
    set_up_workloads();
    if (isnan(run(exact, WORDS("true")).cpu_ms))
        return 1;
    show_workloads();
    show_simulation();
    return 0;
}
