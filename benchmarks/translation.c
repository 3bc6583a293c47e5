/* Programs under `tallyho stat --translate always`, beside native runs and Cachegrind. */
#include "workloads.h"

static const char *const *const untranslated =
    WORDS("tallyho", "stat", "--translate", "never", "--");
static const char *const *const cachegrind =
    WORDS("valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null");

static double cachegrind_ratio(const struct workload *workload, double native_ms) {
    const char *const *words = short_form(workload);
    return run(cachegrind, words).cpu_ms /
           (words == workload->words ? native_ms : run(native, words).cpu_ms);
}

static void show_workloads(void) {
    double product = 1, most_memory = 0;
    printf("  %-32s %10s %8s %11s %9s\n", "CPU time", "native", "tallyho", "Cachegrind",
           "added MB");
    for (size_t i = 0; i < LENGTH(workloads); i++) {
        struct cost peer, ours;
        contest(native, translated, workloads[i].words, 5, &peer, &ours);
        double ratio = ours.cpu_ms / peer.cpu_ms, memory = ours.resident_mb - peer.resident_mb;
        printf("  %-32s %7.0f ms %8.2f %11.1f %9.1f", workloads[i].name, peer.cpu_ms, ratio,
               cachegrind_ratio(&workloads[i], peer.cpu_ms), memory);
        judge(ratio, workloads[i].target);
        product *= ratio;
        most_memory = fmax(most_memory, memory);
    }
    size_t count = LENGTH(workloads);
    double mean = pow(product, 1 / (double)count);
    printf("  %-43s %8.2f", "geometric mean", mean);
    judge(mean, 1.15);
    printf("  %-43s %8.1f", "most added memory, MB", most_memory);
    judge(most_memory, 64);
}

static void show_scaling(void) {
    struct cost peer[2], ours[2];
    contest(native, translated, WORDS("matrices", "naive", "700"), 5, &peer[0], &ours[0]);
    contest(native, translated, WORDS("matrices", "threads", "700"), 5, &peer[1], &ours[1]);
    printf("  wall time of two threads over one: %.2f, and natively %.2f\n",
           ours[1].wall_ms / ours[0].wall_ms, peer[1].wall_ms / peer[0].wall_ms);
}

static void show_start_up(void) {
    struct cost peer, ours;
    contest(untranslated, translated, WORDS("true"), 100, &peer, &ours);
    printf("  %-43s %8.2f", "ms that translation adds to `true`", ours.wall_ms - peer.wall_ms);
    judge(ours.wall_ms - peer.wall_ms, 5);
}

int main(void) {
    set_up_workloads();
    if (isnan(run(translated, WORDS("true")).cpu_ms))
        return 1;
    show_start_up();
    show_workloads();
    show_scaling();
    return 0;
}
