/* How `tallyho stat` treats its command: status, inheritance and signals. */
#include "support/shell.h"
#include "support/testing.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void the_status_is_the_commands(void **state) {
    (void)state;
    assert_contains(shell_expecting(42, "tallyho stat -o r.json sh -c 'exit 42'").err,
                    "(exit status 42)");
    assert_int_equal(number_at(load_result("r.json"), "exit_status"), 42);
    assert_contains(shell_expecting(137, "tallyho stat -o r.json sh -c 'kill -KILL $$'").err,
                    "(killed by SIGKILL)");
    assert_string_equal(text_at(load_result("r.json"), "signal"), "SIGKILL");
}

static void a_command_that_cannot_run_gives_126_or_127(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(127, "tallyho stat -o none.json ./absent");
    assert_string_equal(outcome.err,
                        "tallyho: cannot run \"./absent\": No such file or directory\n");
    assert_contains(shell_expecting(127, "tallyho stat 'ls -l'").err, "do not quote a command");
    assert_int_equal(access("none.json", F_OK), -1);
    assert_contains(shell_expecting(126, ": >data; tallyho stat ./data").err, "Permission denied");
    shell_expecting(126, "tallyho stat /");
}

static void bad_options_give_125_and_run_nothing(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"-e instrucions", "\"instructions\""},
                                           {"-e @ipx", "@ipc"},
                                           {"--event-list=x", "--events"},
                                           {"--events=ticks -Ze", "no option -Z"},
                                           {"-I 0", "between 1ms and 24h"},
                                           {"-I 0.5", "milliseconds"},
                                           {"-I 1,5s", "not a time"},
                                           {"-I nan", "between"},
                                           {"-p 0", "process id"},
                                           {"-p 1,2", "process id"},
                                           {"-p 2147483647", "no process"},
                                           {"--translate sometimes", "auto, always or never"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct outcome outcome = shell_expecting(125, "tallyho stat %s -- echo ran", cases[i][0]);
        assert_contains(outcome.err, cases[i][1]);
        assert_string_equal(outcome.out, "");
    }
    assert_contains(shell_expecting(125, "tallyho stat").err, "needs a command");
    assert_contains(shell_expecting(125, "tallyho stat -e").err, "needs a value");
}

static void streams_and_arguments_are_the_commands(void **state) {
    (void)state;
    struct outcome outcome =
        shell_expecting(0, "echo input | tallyho stat sh -c 'cat; echo \"$@\" >&2' sh -e '' -o");
    assert_string_equal(outcome.out, "input\n");
    assert_memory_equal(outcome.err, "-e  -o\n\ntallyho: sh -c ", 23);
}

/* `probe` must print the same with and without tallyho between it and `launcher`. */
static void check_inherited(const char *launcher, const char *probe) {
    char *alone = strdup(shell_expecting(0, "%s %s", launcher, probe).out);
    struct outcome measured =
        shell_expecting(0, "%s tallyho stat -e ticks -o r.json %s", launcher, probe);
    assert_string_not_equal(alone, "");
    assert_string_equal(measured.out, alone);
    assert_true(number_at(load_result("r.json"), "counts/ticks/value") > 0);
    free(alone);
}

static void the_command_inherits_what_it_would_have(void **state) {
    (void)state;
    check_inherited("env", "env");
    check_inherited("exec 7</dev/null;", "ls /proc/self/fd");
    check_inherited("exec <&- 2>&-;", "ls /proc/self/fd");
    check_inherited("umask 027;", "sh -c 'umask; ulimit -a'");
    check_inherited("", "stat_work show-signals; echo end");
    check_inherited("stat_work with-odd-signals", "stat_work show-signals");
}

static void a_signal_to_tallyho_goes_to_the_command(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(
        128 + SIGTERM, "tallyho stat -o r.json sh -c ': >started; exec sleep 60' & " AWAIT(
                           "[ -e started ]") "kill $!; wait $!");
    assert_contains(outcome.err, "wall-time");
    assert_string_equal(text_at(load_result("r.json"), "signal"), "SIGTERM");
}

static void await_file(const char *path) {
    for (int i = 0; access(path, F_OK) != 0; i++) {
        assert_true(i < 60000);
        usleep(1000);
    }
}

/* Starts a line of shell in a session of its own, whose terminal's other side is `*keyboard`. */
static pid_t start_on_terminal(const char *line, int *keyboard) {
    *keyboard = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*keyboard < 0 || unlockpt(*keyboard) != 0)
        skip_because("there are no pseudo-terminals here");
    unlink("ready");
    pid_t pid = fork();
    if (pid == 0) {
        signal(SIGINT, SIG_DFL); /* a background job starts with it ignored */
        if (setsid() >= 0 && open(ptsname(*keyboard), O_RDWR) >= 0)
            execl("/bin/sh", "sh", "-c", line, NULL);
        _exit(99);
    }
    await_file("ready");
    return pid;
}

static int exit_status_of(pid_t pid) {
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void ctrl_c_still_gives_results(void **state) {
    (void)state;
    int keyboard;
    pid_t pid = start_on_terminal("exec tallyho stat -o r.json stat_work pause 2>table", &keyboard);
    assert_int_equal(write(keyboard, "\003", 1), 1);
    assert_int_equal(exit_status_of(pid), 128 + SIGINT);
    close(keyboard);
    assert_string_equal(text_at(load_result("r.json"), "signal"), "SIGINT");
    assert_contains(shell("cat table").out, "wall-time");
}

static void ctrl_c_reaches_the_command_once(void **state) {
    (void)state;
    int keyboard;
    pid_t pid =
        start_on_terminal("exec tallyho stat stat_work count-interrupts 2>table", &keyboard);
    assert_int_equal(write(keyboard, "\003", 1), 1);
    await_file("interrupted");
    kill(pid, SIGTERM);
    assert_int_equal(exit_status_of(pid), 1);
    close(keyboard);
}

static void a_script_without_an_interpreter_runs_in_a_shell(void **state) {
    (void)state;
    assert_string_equal(
        shell_expecting(0, "echo 'echo ran' >plain; chmod +x plain; tallyho stat ./plain").out,
        "ran\n");
    shell_expecting(127, "tallyho stat plain");
}

/* That event's name loads libpfm4, with 1 MiB of tables. */
static void peak_memory_is_not_tallyhos(void **state) {
    (void)state;
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer's memory is larger than the program's");
#endif
    if (getpagesize() != 4096)
        skip_because("with large pages the kernel's figure moves in steps of several MiB");
    static const char *const options[] = {"", "-e PERF_COUNT_SW_CPU_CLOCK",
                                          "-e PERF_COUNT_SW_CPU_CLOCK -r 1"};
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        const char *status =
            shell_expecting(0, "tallyho stat %s -o r.json own_peak", options[i]).out;
        assert_contains(status, "VmHWM:");
        double own_kib = strtod(strstr(status, "VmHWM:") + strlen("VmHWM:"), NULL);
        assert_between(number_at(load_result("r.json"), "counts/max-rss/value") / 1024, 1,
                       own_kib + 256);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_status_is_the_commands),
        cmocka_unit_test(a_command_that_cannot_run_gives_126_or_127),
        cmocka_unit_test(bad_options_give_125_and_run_nothing),
        cmocka_unit_test(streams_and_arguments_are_the_commands),
        cmocka_unit_test(the_command_inherits_what_it_would_have),
        cmocka_unit_test(a_signal_to_tallyho_goes_to_the_command),
        cmocka_unit_test(ctrl_c_still_gives_results),
        cmocka_unit_test(ctrl_c_reaches_the_command_once),
        cmocka_unit_test(a_script_without_an_interpreter_runs_in_a_shell),
        cmocka_unit_test(peak_memory_is_not_tallyhos),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
