/* The way in: the table of subcommands, and the words that may stand in place of one. */
#include "base/error.h"
#include "base/process.h"
#include "callgrind.h"
#include "cli.h"
#include "diff/document.h"
#include "machine/clock.h"
#include "suggest.h"
#include "json/schema.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <tallyho.h>
#include <ucontext.h>
#include <unistd.h>

const struct subcommand *const subcommands[] = {
    &stat_subcommand,      &profile_subcommand, &why_subcommand,
    &callgrind_subcommand, &bench_subcommand,   &blas_subcommand,
    &papi_subcommand,      &pmu_subcommand,     &java_subcommand,
    &report_subcommand,    &diff_subcommand,    &baseline_subcommand,
    &list_subcommand,      &doctor_subcommand,  NULL};

static void print_help(FILE *stream) {
    fputs("tallyho tells you what your code did, and where each number came from.\n\n"
          "Usage: tallyho COMMAND [OPTIONS]\n\n",
          stream);
    for (const struct subcommand *const *at = subcommands; *at; at++)
        fprintf(stream, "  %-10s %s\n", (*at)->name, (*at)->summary);
    fputs("\nExamples:\n"
          "  tallyho why -- ./solver\n"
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

static void do_nothing(int number) {
    (void)number;
}

/* So that a write past `ulimit -f` fails and is reported. A command would inherit SIG_IGN, but
 * does not inherit a handler. */
static void survive_size_limit(void) {
    struct sigaction before;
    if (sigaction(SIGXFSZ, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
        signal(SIGXFSZ, do_nothing);
}

static int run_subcommand(int argc, char **argv) {
    const struct subcommand *subcommand = subcommand_find(argv[0]);
    if (!subcommand) {
        complain_of_subcommand(argv[0]);
        return STATUS_ERROR;
    }
    int failure_status = subcommand_failure_status(subcommand);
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

static int run(int argc, char **argv) {
    reserve_standard_streams();
    survive_size_limit();
    bool is_valgrind = callgrind_is_run_as_valgrind();
    if (argc > 1 && strcmp(argv[1], "--complete") == 0)
        return complete_main(argc - 2, argv + 2, is_valgrind ? &callgrind_subcommand : NULL);
    if (is_valgrind) {
        argv[0] = (char[]){"callgrind"};
        return run_subcommand(argc, argv);
    }
    if (argc < 2) {
        print_help(stderr);
        return STATUS_ERROR;
    }
    const char *word = argv[1];
    if (strcmp(word, "--refresh-manual") == 0) /* for ./dev manual */
        return options_refresh_manual(stdin, stdout) < 0 ? complain(STATUS_ERROR)
                                                         : finish_output(0);
    if (strcmp(word, "--print-schema") == 0) { /* likewise */
        th_schema_print(&th_diff_shape, stdout);
        return finish_output(0);
    }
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

static int argument_count;
static char **arguments;

static void run_and_exit(void) {
    exit(run(argument_count, arguments));
}

/* A `ulimit -s` that is enough for the command may not be for us, so then we map a stack. */
int main(int argc, char **argv) {
    enum { STACK_BYTES = 256 << 10 };
    static ucontext_t context;
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur >= STACK_BYTES)
        return run(argc, argv);
    argument_count = argc;
    arguments = argv;
    getcontext(&context);
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_stack.ss_sp =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (context.uc_stack.ss_sp == MAP_FAILED)
        return run(argc, argv);
    makecontext(&context, run_and_exit, 0);
    return setcontext(&context);
}
