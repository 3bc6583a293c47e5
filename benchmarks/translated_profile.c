/* Profiling by instructions under translation, beside plain counting. */
#include "workloads.h"

static const char *const *const counted =
    WORDS("tallyho", "stat", "-e", "instructions", "--translate", "always", "--");
static const char *const *const profiled =
    WORDS("tallyho", "profile", "-e", "instructions", "--translate", "always", "--");

int main(void) {
    set_up_workloads();
    printf("  %-32s %10s %8s\n", "CPU time", "counting", "profile");
    for (const struct workload *at = workloads; at < workloads + LENGTH(workloads); at++) {
        struct cost peer, ours;
        contest(counted, profiled, at->words, 5, &peer, &ours);
        printf("  %-32s %7.0f ms %8.2f", at->name, peer.cpu_ms, ours.cpu_ms / peer.cpu_ms);
        judge(ours.cpu_ms / peer.cpu_ms, 1.5);
    }
    return 0;
}
