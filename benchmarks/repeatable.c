/* Counting with --repeatable, beside plain counting. */
#include "workloads.h"

static const char *const *const repeatable = WORDS("tallyho", "stat", "--repeatable", "--");

static void show_row(const char *name, const char *const *command, int runs) {
    struct cost peer, ours;
    contest(translated, repeatable, command, runs, &peer, &ours);
    printf("  %-32s %7.1f ms %10.2f", name, peer.wall_ms, ours.wall_ms / peer.wall_ms);
    judge(ours.wall_ms / peer.wall_ms, 1.05);
}

/* The last workload's library has quicker code for a CPU with AVX-512, and so does other work. */
int main(void) {
    set_up_workloads();
    printf("  %-32s %10s %10s\n", "wall time", "counting", "repeatable");
    for (const struct workload *at = workloads; at < workloads + LENGTH(workloads) - 1; at++)
        show_row(at->name, at->words, 3);
    show_row("python3 -c pass", WORDS("/usr/bin/python3", "-c", "pass"), 10);
    show_row("node, strings in a map",
             WORDS("node", "-e",
                   "const m = new Map; for (let i = 0; i < 1e6; i++) m.set('k' + i % 5000, [i])"),
             3);
    show_row("find /usr/include -ls", WORDS("find", "/usr/include", "-ls"), 3);
    show_row("true", WORDS("true"), 20);
    return 0;
}
