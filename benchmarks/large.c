/* What a result of 100,000 regions costs to save, show and compare, in the working folder. Given a
 * number, this is the measured program, and calls each of its regions so many times. */
#include "workloads.h"

#include <tallyho.h>

enum { REGIONS = 100000, MOST_SECONDS = 4, MOST_MB = 300 };

static int mark_regions(long calls) {
    for (long i = 0; i < calls * REGIONS; i++) {
        char name[32];
        snprintf(name, sizeof name, "region-%ld", i % REGIONS);
        if (tallyho_region_begin(name) < 0 || tallyho_region_end(name) < 0)
            return 1;
    }
    return 0;
}

static void measure(const char *name, const char *const *wrapper, const char *const *command) {
    struct cost cost = run(wrapper, command);
    printf("    %-32s %6.2f s  %6.2f s of CPU time  %6.1f MB  target %d s, %d MB: %s\n", name,
           cost.wall_ms / 1e3, cost.cpu_ms / 1e3, cost.resident_mb, MOST_SECONDS, MOST_MB,
           cost.wall_ms <= MOST_SECONDS * 1e3 && cost.resident_mb <= MOST_MB ? "met" : "MISSED");
}

static void measure_all(const char *const *program) {
    printf("  Calls of each region: %s\n", program[1]);
    measure("saved at exit", WORDS("env", "TALLYHO_QUIET=1", "TALLYHO_OUTPUT=a.json"), program);
    measure("shown at exit", WORDS("env", "TALLYHO_QUIET=0"), program);
    measure("shown at exit, in full", WORDS("env", "TALLYHO_QUIET=0", "TALLYHO_VERBOSE=1"),
            program);
    measure("tallyho stat -o",
            WORDS("tallyho", "stat", "--translate", "never", "-o", "b.json", "--"), program);
    measure("tallyho report", native, WORDS("tallyho", "report", "a.json"));
    measure("tallyho report -v", native, WORDS("tallyho", "report", "-v", "a.json"));
    measure("tallyho diff", native, WORDS("tallyho", "diff", "a.json", "b.json"));
    unlink("a.json");
    unlink("b.json");
}

int main(int argc, char **argv) {
    if (argc > 1)
        return mark_regions(strtol(argv[1], NULL, 10));
    set_up_workloads();
    measure_all(WORDS(argv[0], "1"));
    measure_all(WORDS(argv[0], "20"));
    return 0;
}
