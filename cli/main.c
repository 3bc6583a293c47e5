#include "cli.h"

#include <fcntl.h>
#include <string.h>
#include <tallyho.h>
#include <unistd.h>

static const struct subcommand {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} subcommands[] = {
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
};

static void print_help(FILE *stream) {
    fputs("tallyho tells you what your code did, and where each number came from.\n\n"
          "Usage: tallyho COMMAND [OPTIONS]\n\n",
          stream);
    for (size_t i = 0; i < LENGTH(subcommands); i++)
        fprintf(stream, "  %-8s %s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\nExamples:\n"
          "  tallyho stat -- gzip -k big.txt\n"
          "  tallyho stat -e @ipc,@dcache -o run.json -- ./solver\n"
          "  tallyho report --format markdown run.json\n\n"
          "For more, see `tallyho COMMAND --help` and `man tallyho`.\n",
          stream);
}

/* If a standard stream is closed, our own next file would take its number and get our messages.
 * The stand-ins fail as closed ones do, and close on exec, so a command finds things as we did. */
static void reserve_standard_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
}

static int run_subcommand(int argc, char **argv) {
    struct th_nearest nearest = {.typed = argv[0]};
    for (size_t i = 0; i < LENGTH(subcommands); i++) {
        if (strcmp(argv[0], subcommands[i].name) == 0)
            return subcommands[i].run(argc, argv);
        th_nearest_offer(&nearest, subcommands[i].name);
    }
    th_complain("unknown command \"%s\"; the nearest is \"%s\" (`tallyho --help` lists them)",
                argv[0], nearest.best);
    return STATUS_ERROR;
}

int main(int argc, char **argv) {
    reserve_standard_streams();
    if (argc < 2) {
        print_help(stderr);
        return STATUS_ERROR;
    }
    const char *word = argv[1];
    if (strcmp(word, "help") == 0 && argc > 2)
        return run_subcommand(2, (char *[]){argv[2], (char[]){"--help"}, NULL});
    if (strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
        print_help(stdout);
    else if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0)
        printf("tallyho %s\n", tallyho_version());
    else
        return run_subcommand(argc - 1, argv + 1);
    return finish_output(0);
}
