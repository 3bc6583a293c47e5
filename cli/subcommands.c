#include "subcommands.h"

#include "cli.h"

#include <string.h>

const struct subcommand subcommands[] = {
    {"stat", stat_main, "count events in a command or a running process"},
    {"profile", profile_main, "show which functions, lines and instructions cause an event"},
    {"bench", bench_main, "time commands over many runs, and compare them"},
    {"blas", blas_main, "show which BLAS and LAPACK routines a command calls, and how fast"},
    {"papi", papi_main, "run a program that uses PAPI on tallyho's library, also without a PMU"},
    {"java", java_main, "run a Java program's main many times in one JVM"},
    {"report", report_main, "show a saved result as a table, JSON, CSV or Markdown"},
    {"diff", diff_main, "compare two saved results, and fail if an event rose too far"},
    {"list", list_main, "show the events, groups and metrics, and which count here"},
    {"doctor", doctor_main, "try each counter, and say how to mend those that fail"},
    {0},
};

int run_subcommand(int argc, char **argv) {
    struct th_nearest nearest = {.typed = argv[0]};
    for (const struct subcommand *at = subcommands; at->name; at++) {
        if (strcmp(argv[0], at->name) == 0)
            return at->run(argc, argv);
        th_nearest_offer(&nearest, at->name);
    }
    th_complain("unknown command \"%s\"; the nearest is \"%s\" (`tallyho --help` lists them)",
                argv[0], nearest.best);
    return STATUS_ERROR;
}
