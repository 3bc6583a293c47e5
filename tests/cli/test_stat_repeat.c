/* `tallyho stat -r`: its runs, their input and endings, and the result that joins them. */
#include "support/made_peak.h"
#include "support/retry.h"
#include "support/translation.h"

#include <signal.h>

#define NATIVE "tallyho stat --translate never -o r.json"
#define TRANSLATED "tallyho stat --translate always -o r.json"

static size_t runs_in(json_t *result) {
    return json_array_size(at(result, "runs"));
}

static void assert_nothing_is_marked(void) {
    char *text = read_file("r.json");
    assert_lacks(text, "under_translation");
    free(text);
}

static void the_figures_are_the_medians_of_the_runs(void **state) {
    (void)state;
    struct outcome outcome =
        shell_expecting(0, "rm -f n; " NATIVE " --repeat 3 sh -c 'echo out; echo >>n; "
                           "case $(wc -l <n) in 1) stat_work threads;; 3) stat_work fault;; esac'");
    assert_string_equal(outcome.out, "out\nout\nout\n");
    assert_contains(outcome.err, "(median of 3 native runs)");
    assert_contains(squeezed(outcome.err), "event value spread min max source");
    json_t *result = load_result("r.json");
    assert_null(at(result, "benchmarks"));
    assert_int_equal(number_at(result, "statistics/page-faults/runs"), 3);
    static const char *const paths[] = {"statistics/page-faults/max", "statistics/page-faults/min",
                                        "counts/page-faults/value"};
    for (int run = 0; run < 3; run++)
        assert_int_equal(number_at(result, paths[run]),
                         number_atf(result, "runs/%d/counts/page-faults/value", run));
    assert_contains(shell_expecting(0, "tallyho report r.json").out, "spread");
    assert_contains(shell_expecting(0, "tallyho report -f csv r.json").out, "\ntotal-mad,");
    shell_expecting(0, "tallyho diff --fail-over wall-time=1%% r.json r.json");
}

static void translated_counts_take_one_more_run(void **state) {
    (void)state;
    need_translated_commands();
    assert_string_equal(shell_expecting(0, TRANSLATED " -r 2 -e page-faults echo").out, "\n\n");
    assert_string_equal(shell_expecting(0, TRANSLATED " -r 2 echo").out, "\n\n\n");
    assert_nothing_is_marked();
    json_t *result = load_result("r.json");
    assert_string_equal(text_at(result, "counts/instructions/source"), "translated");
    shell_expecting(0, TRANSLATED " -r 3 stat_work spin");
    result = load_result("r.json");
    assert_near(number_at(result, "metrics/ipc/value"),
                number_at(result, "counts/instructions/value") /
                    number_at(result, "counts/cycles/value"),
                1e-6);
}

static void regions_have_native_times_and_translated_counts(void **state) {
    (void)state;
    need_translated_commands();
    plant_peak(made_rates());
    shell_expecting(0,
                    "TALLYHO_PEAK=cached " TRANSLATED " -r 3 -e @flops,flops repeat_work nested");
    assert_nothing_is_marked();
    json_t *result = load_result("r.json");
    assert_int_equal(number_at(result, "regions/sum/calls"), 3);
    assert_string_equal(text_at(result, "regions/sum/parent"), "outer");
    assert_int_equal(number_at(result, "regions/sum/counts/flops/value"), 300000);
    assert_int_equal(number_at(result, "regions/sum/threads/0/counts/flops/value"), 300000);
    assert_int_equal(number_at(result, "regions/outer/exclusive/flops/value"), 0);
    assert_int_equal(number_at(result, "regions_total/counts/flops/value"), 300000);
    double ns = number_at(result, "regions/sum/counts/wall-time/value");
    assert_between(ns, number_at(result, "regions/sum/statistics/wall-time/min"),
                   number_at(result, "regions/sum/statistics/wall-time/max"));
    assert_near(number_at(result, "regions/sum/metrics/percent-of-peak/value"),
                100 * 300000 / ns / 40, 1e-6);

    shell_expecting(0, "TALLYHO_EVENTS=flops " TRANSLATED " -r 1 -e ticks repeat_work threads");
    assert_nothing_is_marked();
    result = load_result("r.json");
    assert_int_equal(json_array_size(at(result, "regions/sum/threads")), 2);
    assert_near(number_at(result, "regions/sum/counts/flops/value"), 200000, 0.02);
}

static void a_regions_cycles_fit_in_its_time(void **state) {
    (void)state;
    shell_expecting(0, NATIVE " -r 1 -e cycles repeat_work empty");
    json_t *counts = at(load_result("r.json"), "regions/empty/counts");
    const char *note = json_string_value(at(counts, "cycles/note"));
    if (strcmp(text_at(counts, "cycles/source"), "estimated") != 0)
        skip_because("cycles are not estimated here");
    double ghz = (strtod(strpbrk(note, "123456789"), NULL) + 1) / 1000;
    assert_between(number_at(counts, "cycles/value"), 0,
                   ghz * number_at(counts, "wall-time/value"));
}

static void counts_of_other_work_are_withheld(void **state) {
    (void)state;
    need_translated_commands();
    shell_expecting(0, "rm -rf runs waited; " TRANSLATED " -r 1 -e flops repeat_work growing");
    json_t *result = load_result("r.json");
    assert_contains(text_at(result, "regions/sum/counts/flops/reason"), "1 calls in the timed run");
    assert_null(at(result, "regions/sum/metrics/gflops"));
    assert_int_equal(number_at(result, "regions/steady/counts/flops/value"), 0);

    shell_expecting(0, TRANSLATED " -r 1 repeat_work waiting-longer");
    assert_contains(text_at(load_result("r.json"), "counts/instructions/reason"),
                    "called its regions");

    shell_expecting(1, ": >once; " TRANSLATED " -r 1 rm once");
    result = load_result("r.json");
    assert_contains(text_at(result, "counts/instructions/reason"), "another status");
    assert_null(at(result, "metrics/ipc"));
}

static void the_timeline_is_of_one_native_run(void **state) {
    (void)state;
    shell_expecting(0, NATIVE " -r 40 --trace on repeat_work nested");
    json_t *result = load_result("r.json");
    assert_int_equal(json_array_size(at(result, "timeline/processes")), 1);
    assert_int_equal(json_array_size(at(result, "timeline/processes/0/threads/0/start_ns")), 4);
    assert_int_equal(number_at(result, "regions/sum/statistics/wall-time/runs"), 40);
}

static void each_run_gets_the_same_input(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"seq 3 >in; { read first; " NATIVE " -r 2 cat; } <in", "2\n3\n2\n3\n"},
        {"seq 100000 | " NATIVE " -r 3 wc -c", "588895\n588895\n588895\n"},
        {"(echo a; sleep 0.05; echo b) | " NATIVE " -r 2 cat", "a\nb\na\nb\n"},
        {"yes | " NATIVE " -r 2 head -1", "y\ny\n"},
        {": | " NATIVE " -r 2 wc -c", "0\n0\n"},
        {"repeat_work on-socket " NATIVE " -r 2 cat", "hello\nhello\n"},
        {NATIVE " -r 2 sh -c 'test -e /dev/stdin || echo closed' <&-", "closed\nclosed\n"},
        /* A later run may want more than the first. */
        {"rm -f n; seq 100000 | " NATIVE " -r 2 sh -c 'test -e n && wc -c || head -1 >n'",
         "588895\n"},
        /* Input that the command does not read is left for others, and need never end. */
        {"seq 2 | while read n; do " NATIVE " -r 2 echo $n; done", "1\n1\n2\n2\n"},
        {"mkfifo open; " NATIVE " -r 2 echo x 0<>open", "x\nx\n"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_string_equal(shell_expecting(0, "%s", cases[i][0]).out, cases[i][1]);
}

static void the_translated_run_gets_that_input_too(void **state) {
    (void)state;
    need_translated_commands();
    assert_string_equal(shell_expecting(0, "seq 100000 | " TRANSLATED " -r 1 wc -c").out,
                        "588895\n588895\n");
}

static void reading_a_terminal_is_explained(void **state) {
    (void)state;
    if (shell("script -qec true /dev/null").status != 0)
        skip_because("there is no `script`, or no pseudo-terminal");
    assert_contains(shell_expecting(0, "script -qec '" NATIVE " -r 2 cat' /dev/null").out,
                    "found it empty in every run");
    assert_lacks(shell_expecting(0, "script -qec '" NATIVE " -r 2 true' /dev/null").out, "input");
}

static void runs_go_on_while_they_end_alike(void **state) {
    (void)state;
    shell_expecting(3, NATIVE " -r 3 sh -c 'exit 3'");
    json_t *result = load_result("r.json");
    assert_int_equal(runs_in(result), 3);
    assert_int_equal(number_at(result, "exit_status"), 3);
    shell_expecting(128 + SIGKILL, NATIVE " -r 2 sh -c 'kill -KILL $$'");
    assert_string_equal(text_at(load_result("r.json"), "signal"), "SIGKILL");

    struct outcome outcome = shell_expecting(
        7, "rm -f n; " NATIVE " -r 9 sh -c 'echo; echo >>n; test $(wc -l <n) != 3 || exit 7'");
    assert_string_equal(outcome.out, "\n\n\n");
    assert_contains(outcome.err, "run 3 ended with status 7");
    result = load_result("r.json");
    assert_int_equal(runs_in(result), 2);
    assert_int_equal(number_at(result, "exit_status"), 7);
}

/* The second run waits for signals, and takes its time over the last. */
static void signals_reach_the_command_and_term_ends_the_runs(void **state) {
    (void)state;
    static const char script[] = "test -e first || exec touch first\n"
                                 "trap ': >usr1' USR1\n"
                                 "trap 'sleep 1.1; : >tidied; exit' TERM\n"
                                 ": >ready; " AWAIT("false");
    write_file("script", script, sizeof script - 1);
    shell_expecting(128 + SIGTERM,
                    NATIVE " -r 9 sh script & " AWAIT("test -e ready") "kill -USR1 $!; " AWAIT(
                        "test -e usr1") "kill $!; wait $!");
    shell_expecting(0, "test -e tidied");
    json_t *result = load_result("r.json");
    assert_int_equal(runs_in(result), 1);
    assert_true(json_is_true(at(result, "interrupted")));
}

static void the_command_inherits_what_tallyho_did(void **state) {
    (void)state;
    char *alone = strdup(shell("stat_work with-odd-signals stat_work show-signals").out);
    assert_string_equal(
        shell_expecting(0, "stat_work with-odd-signals " NATIVE " -r 1 stat_work show-signals").out,
        alone);
    free(alone);
}

static void what_cannot_be_repeated_is_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"-r 2 -I 1s", "-r and -I"},
                                           {"-r 2 -p 1", "leave out -p"},
                                           {"-r 0", "from 1 to"},
                                           {"-r many", "whole number"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct outcome outcome = shell_expecting(125, "tallyho stat %s echo ran", cases[i][0]);
        assert_contains(outcome.err, cases[i][1]);
        assert_string_equal(outcome.out, "");
    }
    assert_string_equal(shell_expecting(127, "tallyho stat -r 2 absent").err,
                        "tallyho: cannot run \"absent\": No such file or directory\n");
    shell_expecting(126, "tallyho stat -r 2 /");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_figures_are_the_medians_of_the_runs),
        cmocka_unit_test(translated_counts_take_one_more_run),
        cmocka_unit_test(regions_have_native_times_and_translated_counts),
        retried_test(a_regions_cycles_fit_in_its_time),
        retried_test(counts_of_other_work_are_withheld),
        cmocka_unit_test(the_timeline_is_of_one_native_run),
        cmocka_unit_test(each_run_gets_the_same_input),
        cmocka_unit_test(the_translated_run_gets_that_input_too),
        cmocka_unit_test(reading_a_terminal_is_explained),
        cmocka_unit_test(runs_go_on_while_they_end_alike),
        cmocka_unit_test(signals_reach_the_command_and_term_ends_the_runs),
        cmocka_unit_test(the_command_inherits_what_tallyho_did),
        cmocka_unit_test(what_cannot_be_repeated_is_refused),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
