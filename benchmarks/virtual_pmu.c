/* Programs that `perf stat` counts under `tallyho pmu`, beside `tallyho stat`. perf is translated
 * too, so the time of each tool on `true` is shown apart and taken out. */
#include "workloads.h"

#define EVENTS "instructions,cycles,branches"

static const char *const *const by_stat =
    WORDS("tallyho", "stat", "--translate", "always", "-e", EVENTS, "--");
static const char *const *const by_perf =
    WORDS("tallyho", "pmu", "--translate", "always", "--", "perf", "stat", "-e", EVENTS, "--");

int main(void) {
    struct cost peers_start, our_start;
    double product = 1;
    set_up_workloads();
    contest(by_stat, by_perf, WORDS("true"), 10, &peers_start, &our_start);
    printf("  %-32s %10s %10s %8s\n", "CPU time", "stat", "pmu", "ratio");
    printf("  %-32s %7.0f ms %7.0f ms\n", "starting and ending", peers_start.cpu_ms,
           our_start.cpu_ms);
    for (size_t i = 0; i < LENGTH(workloads); i++) {
        struct cost peer, ours;
        contest(by_stat, by_perf, workloads[i].words, 3, &peer, &ours);
        double peer_ms = peer.cpu_ms - peers_start.cpu_ms, ms = ours.cpu_ms - our_start.cpu_ms;
        printf("  %-32s %7.0f ms %7.0f ms %8.2f\n", workloads[i].name, peer_ms, ms, ms / peer_ms);
        product *= ms / peer_ms;
    }
    size_t count = LENGTH(workloads);
    double mean = pow(product, 1 / (double)count);
    printf("  %-54s %8.2f", "geometric mean", mean);
    judge(mean, 1.1);
    return 0;
}
