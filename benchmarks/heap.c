/* The heap events on programs that allocate much, beside DHAT: their speed, and their counts. */
#include "workloads.h"

#define STAT(events) WORDS("tallyho", "stat", "-e", events, "-o", "ours.json", "--")

static const char *const *const counted = STAT("instructions,allocations,allocated-bytes");
static const char *const *const with_peak = STAT("instructions,@heap");
static const char *const *const dhat =
    WORDS("valgrind", "--tool=dhat", "--dhat-out-file=/dev/null", "--log-file=peer.txt");

static const struct workload allocators[] = {
    {"lua, small tables", WORDS("lua5.4", "-e", "for i = 1, 5e5 do local t = {i, i} end"), 0.2},
    {"python3 with malloc, strings",
     WORDS("/usr/bin/python3", "-c", "d = {str(i): [i] for i in range(100000)}"), 0.2},
};

/* Its line is "Total: N bytes in N blocks", with commas in the numbers. */
static double blocks_of_peer(void) {
    FILE *file = open_after("peer.txt", "Total:");
    char number[32] = "";
    double blocks = file && fscanf(file, "%*s bytes in %31s", number) == 1 ? 0 : NAN;
    for (const char *at = number; *at; at++)
        blocks = *at == ',' ? blocks : 10 * blocks + (*at - '0');
    if (file)
        fclose(file);
    return blocks;
}

int main(void) {
    set_up_workloads();
    setenv("PYTHONMALLOC", "malloc", 1);
    printf("  %-30s %8s %8s %8s %6s %11s %11s\n", "CPU time over native", "no heap", "counts",
           "and peak", "DHAT", "allocations", "DHAT's");
    for (const struct workload *at = allocators; at < allocators + LENGTH(allocators); at++) {
        struct cost alone, plain, counts, peak;
        contest(native, translated, at->words, 3, &alone, &plain);
        contest(counted, with_peak, at->words, 3, &counts, &peak);
        double peer_ms = run(dhat, at->words).cpu_ms;
        printf(
            "  %-30s %8.2f %8.2f %8.2f %6.1f %11.0f %11.0f", at->name, plain.cpu_ms / alone.cpu_ms,
            counts.cpu_ms / alone.cpu_ms, peak.cpu_ms / alone.cpu_ms, peer_ms / alone.cpu_ms,
            isnan(peak.cpu_ms) ? NAN : saved_count("ours.json", "allocations"), blocks_of_peer());
        judge(peak.cpu_ms / peer_ms, at->target);
    }
    return 0;
}
