/* `tallyho bench`: how commands are started and ended. */
#include "base/common.h"
#include "support/retry.h"
#include "support/sets.h"
#include "support/shell.h"

#include <sched.h>
#include <stdlib.h>

static size_t runs_in(const char *path) {
    return json_array_size(at(load_result(path), "benchmarks/0/runs"));
}

TEST(runs_are_counted_and_the_table_goes_to_stderr) {
    struct outcome outcome = shell_expecting(0, "tallyho bench --runs 4 --warmup 2 --shell -o "
                                                "r.json 'echo a >>log; echo out; echo err >&2'");
    assert_string_equal(outcome.out, "");
    assert_contains(outcome.err, "wall-time");
    assert_lacks(outcome.err, "\nerr\n");
    assert_lacks(outcome.err, "\033");
    assert_int_equal(runs_in("r.json"), 4);
    assert_int_equal(occurrences(shell("cat log").out, "a"), 6);
    assert_contains(shell_expecting(0, "tallyho bench --help").out, "Examples:");
}

TEST(each_command_has_its_own_preparation_before_each_run) {
    shell_expecting(0, "tallyho bench -r3 -w1 --shell --prepare 'printf a >>steps' --prepare "
                       "'printf b >>steps' 'printf A >>steps' 'printf B >>steps'");
    const char *steps = shell("cat steps").out;
    assert_int_equal(strlen(steps), 16);
    assert_int_equal(occurrences(steps, "aA"), 4);
    assert_int_equal(occurrences(steps, "bB"), 4);
}

TEST(a_sweep_has_every_combination_with_names) {
    shell_expecting(0, "tallyho bench -r1 --param 'a=x y,z' --range b=1..2 -n 'try {a}/{b}' "
                       "-o r.json 'true {a} -{b}'");
    json_t *result = load_result("r.json");
    assert_int_equal(json_array_size(at(result, "benchmarks")), 4);
    assert_string_equal(text_at(result, "benchmarks/1/label"), "try x y/2");
    assert_string_equal(text_at(result, "benchmarks/1/command/1"), "x y");
    assert_string_equal(text_at(result, "benchmarks/2/command/2"), "-1");
    assert_string_equal(text_at(result, "benchmarks/3/parameters/a"), "z");
}

TEST(input_and_output_start_afresh_in_each_run) {
    shell_expecting(0, "echo one >in; tallyho bench -r3 --input in --stdout out cat");
    assert_string_equal(shell("cat out").out, "one\n");
    assert_string_equal(shell_expecting(0, "tallyho bench -r2 --input in --show-output cat").out,
                        "one\none\none\n");
    assert_string_equal(shell_expecting(0, "tallyho bench -r2 --show-output cat <in").out, "");
    assert_contains(shell_expecting(125, "tallyho bench --input in --stdout ./in cat").err,
                    "would replace the input");
    assert_contains(shell_expecting(125, "tallyho bench --stdout no/out true").err, "\"no/out\"");
    assert_string_equal(shell("cat in").out, "one\n");
}

TEST(a_command_inherits_what_a_shell_would_give_it) {
    static const char *const probes[] = {"stat_work show-signals", "ls /proc/self/fd", "env"};
    for (size_t i = 0; i < LENGTH(probes); i++) {
        const char *start = "stat_work with-odd-signals";
        char *alone = strdup(shell_expecting(0, "%s %s", start, probes[i]).out);
        assert_string_equal(
            shell_expecting(0, "%s tallyho bench -r1 -w0 --show-output '%s'", start, probes[i]).out,
            alone);
        free(alone);
    }
}

TEST(a_failure_shows_its_own_errors_and_keeps_the_runs_so_far) {
    struct outcome outcome = shell_expecting(
        7, "tallyho bench -r9 -w0 --shell -o failed.json 'echo >>n; set -- $(wc -l <n); "
           "echo \"error number $1\" >&2; [ $1 -lt 4 ] || exit 7'");
    assert_contains(outcome.err, "error number 4\n");
    assert_lacks(outcome.err, "error number 3");
    assert_contains(outcome.err, "failed with status 7");
    assert_int_equal(runs_in("failed.json"), 3);
    assert_int_equal(number_at(load_result("failed.json"), "exit_status"), 7);

    outcome = shell_expecting(1, "tallyho bench --shell -o failed.json 'seq 400000 >&2; false'");
    assert_contains(outcome.err, "\n400000\n");
    assert_between(strlen(outcome.err), 1000, 40000);
    assert_int_equal(runs_in("failed.json"), 3);
}

TEST(failures_have_the_statuses_of_a_shell) {
    assert_contains(shell_expecting(127, "tallyho bench no-such-program").err, "cannot run");
    assert_contains(shell_expecting(127, "tallyho bench -- touch nothing").err, "quote each");
    shell_expecting(127, "mkdir -m 0 shut; PATH=$PWD/shut:$PATH tallyho bench no-such-program");
    shell_expecting(126, "rmdir shut; touch inert; PATH=$PWD:$PATH tallyho bench true inert");
    assert_contains(shell_expecting(126, "touch plain; tallyho bench ./plain").err, "denied");
    assert_contains(shell_expecting(137, "tallyho bench --ignore-failure --shell 'kill -9 $$'").err,
                    "SIGKILL");
    assert_contains(shell_expecting(1, "tallyho bench --prepare false true").err, "preparation");
    assert_contains(shell_expecting(0, "tallyho bench -r2 --ignore-failure false").err, "ignored");
}

TEST(bad_options_are_refused_before_any_run) {
    static const char *const cases[][2] = {{"--runs 0", "whole number"},
                                           {"--runs 1e3", "whole number"},
                                           {"--warmup -1", "whole number"},
                                           {"--runs 60000 true", "at most 100000 runs"},
                                           {"--budget soon", "needs a time"},
                                           {"--timeout 0", "needs a time"},
                                           {"--precision 0.5", "percentage"},
                                           {"--pollute lots", "needs a size"},
                                           {"-r3 --budget 1", "leave out"},
                                           {"-n a -n b", "more names"},
                                           {"--param n=1", "no command has {n}"},
                                           {"--input nothing", "cannot read"},
                                           {"--input .", "read anew"},
                                           {"--prepare a --prepare b", "once for each"},
                                           {"-e instrutcions", "\"instructions\""},
                                           {"-o no/r.json", "cannot write"},
                                           {"--cpu 8000", "8000"},
                                           {"'ls | wc'", "--shell"},
                                           {"--run-count 3", "no option"}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_contains(shell_expecting(125, "tallyho bench %s 'touch ran'", cases[i][0]).err,
                        cases[i][1]);
    assert_contains(shell_expecting(125, "tallyho bench").err, "needs a command");
    shell_expecting(1, "test -e ran");
}

/* A child, an orphan and one in a session of its own, each of which notes its id. */
#define TREE                                                                                       \
    "'note=\"echo \\$\\$ >>pids; exec sleep 60\"; sh -c \"$note\" & (sh -c \"$note\" &); "         \
    "setsid sh -c \"$note\" & wait'"
#define TREE_IS_GONE                                                                               \
    "[ $(wc -l <pids) = 3 ] && for p in $(cat pids); do [ ! -e /proc/$p ] || exit; done"

TEST(a_time_out_ends_the_whole_tree_and_nothing_else) {
    struct outcome outcome =
        shell_expecting(124, ": >pids; tallyho bench --shell --timeout 1.5 --prepare "
                             "'sleep 60 >/dev/null 2>&1 & echo $! >server' " TREE);
    assert_contains(outcome.err, "time-out of 1.5 s");
    shell_expecting(0, "kill $(cat server)");
    assert_int_equal(occurrences(shell("cat pids").out, "\n"), 3); /* all had time to start */
    shell_expecting(0, TREE_IS_GONE);
}

TEST(a_signal_ends_the_command_and_gives_the_results_so_far) {
    struct outcome outcome = shell_expecting(
        130, "tallyho bench -r9 -w0 --shell -o cut.json 'echo >>m; [ $(wc -l <m) -lt 4 ] || "
             "{ touch ready; exec sleep 60; }' & " AWAIT("[ -e ready ]") "kill -INT $!; wait $!");
    assert_contains(outcome.err, "wall-time");
    assert_int_equal(runs_in("cut.json"), 3);
    assert_true(json_is_true(at(load_result("cut.json"), "interrupted")));

    outcome = shell_expecting(143, ": >pids; tallyho bench --shell " TREE
                                   " & " AWAIT("[ $(wc -l <pids) = 3 ]") "kill $!; wait $!");
    assert_contains(outcome.err, "before the end of the first run");
    shell_expecting(0, TREE_IS_GONE);
}

TEST(nothing_outlives_a_killed_tallyho) {
    shell_expecting(0,
                    "tallyho bench --shell 'echo $$ >pid; exec sleep 60' & " AWAIT(
                        "[ -s pid ]") "ours=$(grep -ls \"^PPid:.$!$\" /proc/[0-9]*/status); "
                                      "[ $(echo $ours | wc -w) = 2 ] || exit 1; kill -9 $!; " AWAIT(
                                          "! grep -qs 'State:.[^Z]' $ours"));
}

TEST(the_progress_bar_is_for_terminals) {
    if (shell("script -qec true /dev/null").status != 0)
        skip_because("there is no `script` to make a terminal with");
    const char *screen =
        shell_expecting(0, "TERM=xterm script -qec 'tallyho bench -r2 true' /dev/null").out;
    assert_contains(screen, "]   0%  warm-up 1\r\033[K");
    screen = shell_expecting(0, "TERM=dumb script -qec 'tallyho bench -r2 true' /dev/null").out;
    assert_lacks(screen, "warm-up 1");
}

TEST(conditions_reach_the_command_and_the_result) {
    int cpu = sched_getcpu();
    char expected[64];
    snprintf(expected, sizeof expected, "cpu %d, priority 0\n", cpu);
    struct outcome outcome = shell_expecting(
        0, "tallyho bench -r1 -w0 --cpu %d --pollute 1M --show-output -o r.json 'bench_work cpus'",
        cpu);
    assert_string_equal(outcome.out, expected);
    assert_int_equal(number_at(load_result("r.json"), "conditions/pollute_bytes"), 1 << 20);
    outcome = shell_expecting(0, "sleep 60 & tallyho bench -r1 -w0 --pause $! --show-output "
                                 "\"grep State /proc/$!/status\"; s=$?; kill $!; exit $s");
    assert_contains(outcome.out, "stopped");
}

TEST(the_brief_table_hides_no_event_that_was_named) {
    const char *line = "tallyho bench -r 2 -e wall-time,context-switches true";
    const char *table = shell_expecting(0, "%s", line).err;
    assert_int_equal(occurrences(table, "\n  ---"), 1);
    assert_contains(table, "  wall-time  ");
    assert_contains(table, "  context-switches  ");
    assert_lacks(table, "page-faults");
    assert_contains(shell_expecting(0, "%s -v", line).err, "  page-faults  ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_brief_table_hides_no_event_that_was_named),
        cmocka_unit_test(runs_are_counted_and_the_table_goes_to_stderr),
        cmocka_unit_test(each_command_has_its_own_preparation_before_each_run),
        cmocka_unit_test(a_sweep_has_every_combination_with_names),
        cmocka_unit_test(input_and_output_start_afresh_in_each_run),
        cmocka_unit_test(a_command_inherits_what_a_shell_would_give_it),
        cmocka_unit_test(a_failure_shows_its_own_errors_and_keeps_the_runs_so_far),
        cmocka_unit_test(failures_have_the_statuses_of_a_shell),
        cmocka_unit_test(bad_options_are_refused_before_any_run),
        retried_test(a_time_out_ends_the_whole_tree_and_nothing_else),
        cmocka_unit_test(a_signal_ends_the_command_and_gives_the_results_so_far),
        cmocka_unit_test(nothing_outlives_a_killed_tallyho),
        cmocka_unit_test(the_progress_bar_is_for_terminals),
        cmocka_unit_test(conditions_reach_the_command_and_the_result),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
