/* usage: bench_work loop TURNS      just a loop
 *        bench_work regions TURNS   the loop in the region "spin", within "all"
 *        bench_work own TURNS       the same, asking for instructions in its regions itself
 *        bench_work hold MIB        touches that much memory
 *        bench_work cpus            prints the CPUs that it may use, and its priority */
#include "../support/spin.h"
#include "scenarios.h"

#include <sched.h>
#include <tallyho.h>

static void spin_in_regions(uint64_t turns) {
    TALLYHO_BEGIN("all");
    for (int i = 0; i < 2; i++) {
        TALLYHO_BEGIN("spin");
        spin(turns / 2);
        TALLYHO_END("spin");
    }
    TALLYHO_END("all");
}

static void show_cpus(void) {
    cpu_set_t cpus;
    struct sched_param parameters;
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0 && sched_getparam(0, &parameters) == 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &cpus))
            printf("cpu %d, ", cpu);
    printf("priority %d\n", parameters.sched_priority);
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    uint64_t amount = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    size_t pages = (amount << 20) / (size_t)getpagesize();
    if (strcmp(argv[1], "own") == 0)
        CHECK(tallyho_regions_add_events("instructions") == 0);
    if (strcmp(argv[1], "loop") == 0)
        spin(amount);
    else if (strcmp(argv[1], "hold") == 0)
        touch(fresh_pages(pages), pages);
    else if (strcmp(argv[1], "cpus") == 0)
        show_cpus();
    else
        spin_in_regions(amount);
    return 0;
}
