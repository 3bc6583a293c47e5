#include "subcommands.h"

#include "allocator.h"
#include "base/error.h"
#include "cli.h"
#include "machine/clock.h"
#include "run/command.h"

#include <string.h>
#include <unistd.h>

const struct subcommand subcommands[] = {
    {"stat", stat_main, "count events in a command or a running process", true},
    {"profile", profile_main, "show which functions, lines and instructions cause an event", true},
    {"bench", bench_main, "time commands over many runs, and compare them", true},
    {"blas", blas_main, "show which BLAS and LAPACK routines a command calls, and how fast", true},
    {"papi", papi_main, "run a program that uses PAPI on tallyho's library, also without a PMU",
     true},
    {"java", java_main, "run a Java program's main many times in one JVM", true},
    {"report", report_main, "show a saved result as a table, JSON, CSV or Markdown", false},
    {"diff", diff_main, "compare two saved results, and fail if an event rose too far", false},
    {"list", list_main, "show the events, groups and metrics, and which count here", false},
    {"doctor", doctor_main, "try each counter, and say how to mend those that fail", false},
    {0},
};

static int run(const struct subcommand *subcommand, int argc, char **argv) {
    int failure_status = subcommand->runs_a_program ? STATUS_OWN_FAILURE : STATUS_ERROR;
    exit_when_memory_runs_out(failure_status);
    if (subcommand->runs_a_program && th_clock_check_setting() < 0)
        return complain(failure_status);
    int status = subcommand->run(argc, argv);
    /* A network file system may report a full disk as late as this. */
    if (status != 0 || close(STDOUT_FILENO) == 0 || errno == EINTR)
        return status;
    th_fail_errno("cannot write the output");
    return complain(failure_status);
}

int run_subcommand(int argc, char **argv) {
    struct th_nearest nearest = {.typed = argv[0]};
    for (const struct subcommand *at = subcommands; at->name; at++) {
        if (strcmp(argv[0], at->name) == 0)
            return run(at, argc, argv);
        th_nearest_offer(&nearest, at->name);
    }
    th_complain("unknown command \"%s\"; the nearest is \"%s\" (`tallyho --help` lists them)",
                argv[0], nearest.best);
    return STATUS_ERROR;
}
