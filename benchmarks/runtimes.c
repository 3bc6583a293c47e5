/* Java and Node.js under `tallyho stat --translate always`, beside native runs and Cachegrind.
 * The arguments are the folder of the Java classes, and loops.js. */
#include "workloads.h"

/* HotSpot recovers from faults in its code, and crashes unless the registers are true there. */
static const char *const *const cachegrind =
    WORDS("valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null",
          "--px-default=allregs-at-mem-access");

static const char *const loop_names[] = {"arithmetic", "recursion", "strings in a map"};
enum { LOOPS = LENGTH(loop_names), RUNS = 5 };

/* The program times its own loops, which leaves start-up and warm-up out. */
static void time_loops(const char *const *wrapper, const char *const *command,
                       double least_ms[LOOPS]) {
    if (isnan(run_into("times.txt", wrapper, command).cpu_ms))
        return;
    FILE *times = fopen("times.txt", "r");
    char line[64];
    for (size_t i = 0; times && i < LOOPS && fgets(line, sizeof line, times); i++)
        least_ms[i] = fmin(least_ms[i], strtod(line, NULL));
    if (times)
        fclose(times);
}

static void show_loops(const char *runtime, const char *const *command) {
    double native_ms[LOOPS], our_ms[LOOPS], cachegrind_ms[LOOPS];
    for (size_t i = 0; i < LOOPS; i++)
        native_ms[i] = our_ms[i] = cachegrind_ms[i] = NAN;
    for (int i = 0; i < RUNS; i++) {
        time_loops(native, command, native_ms);
        time_loops(translated, command, our_ms);
    }
    time_loops(cachegrind, command, cachegrind_ms);
    for (size_t i = 0; i < LOOPS; i++) {
        printf("  %-8s %-23s %7.1f ms %8.2f %11.1f", runtime, loop_names[i], native_ms[i],
               our_ms[i] / native_ms[i], cachegrind_ms[i] / native_ms[i]);
        judge(our_ms[i] / native_ms[i], 2.5);
    }
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    set_up_workloads();
    printf("  %-32s %10s %8s %11s\n", "wall time", "native", "tallyho", "Cachegrind");
    show_loops("Java", WORDS("java", "-cp", argv[1], "Loops"));
    show_loops("Node.js", WORDS("node", argv[2]));
    return 0;
}
