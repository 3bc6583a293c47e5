/* tallyho java, on tests/java/Subject.java. */
#include "support/java.h"
#include "support/retry.h"

#include <sched.h>

#define SUBJECT " -o out.json -- " CHECKED "Subject "

static size_t runs_saved(void) {
    return json_array_size(at(load_result("out.json"), "benchmarks/0/runs"));
}

static void assert_log(const char *expected) {
    assert_string_equal(shell_expecting(0, "cat log; rm log").out, expected);
}

TEST(runs_share_a_jvm_and_each_is_shown) {
    need_java();
    struct outcome outcome =
        shell_expecting(0, "tallyho java -v -r 3 -w 1 --cold --show-output --prepare 'sh -c "
                           "\"printf p >>log\"'" SUBJECT "count");
    assert_string_equal(outcome.out, "");
    assert_contains(squeezed(outcome.err), "run wall-time ");
    assert_contains(outcome.err, "the JVM's own threads");
    assert_log("p1/1 p2/1 p3/1 p4/1 ");
    assert_int_equal(runs_saved(), 3);
    json_t *result = load_result("out.json");
    assert_true(json_is_true(at(result, "conditions/cold")));
    assert_string_equal(text_at(result, "benchmarks/0/command/1"), "-Xcheck:jni");
    json_t *instructions = at(result, "benchmarks/0/counts/instructions");
    if (json_is_null(at(instructions, "value")))
        assert_contains(text_at(instructions, "reason"), "translation is turned off, and ");
    else
        assert_string_equal(text_at(instructions, "source"), "hardware");
    assert_contains(shell_expecting(0, "tallyho report -v out.json").out, "each run");
    const char *brief = shell_expecting(0, "tallyho report out.json").out;
    assert_int_equal(occurrences(brief, "\n  ---"), 1);
    assert_contains(squeezed(brief), " first run runs source\n");
}

TEST(the_jvm_is_pinned_from_its_start) {
    need_java();
    shell_expecting(0, "tallyho java -r 1 --cpu %d" SUBJECT "cpus", sched_getcpu());
    assert_log("1 ");
}

TEST(a_fresh_loader_resets_static_fields) {
    need_java();
    shell_expecting(0, "printf 'Main-Class: Subject\\n' >manifest && "
                       "\"${JAVA_HOME:+$JAVA_HOME/bin/}jar\" cfm 'my app.jar' manifest -C "
                       "\"$CLASSES\" Subject.class && "
                       "tallyho java -r 2 --fresh-loader -- -jar 'my app.jar' count");
    assert_log("1/1 1/1 ");
}

TEST(a_module_runs_with_either_loader) {
    need_java();
    shell_expecting(
        0, "echo 'module app {}' >module-info.java && "
           "echo 'package app; class Main { static int runs; public static void main(String[] "
           "words) { "
           "System.out.print(Main.class.getModule().getName() + ++runs); } }' >Main.java && "
           "\"${JAVA_HOME:+$JAVA_HOME/bin/}javac\" -d modules/app module-info.java Main.java");
    const char *line = " -r 2 --show-output -- -p modules -m app/app.Main";
    assert_string_equal(shell_expecting(0, "tallyho java %s", line).out, "app1app2");
    assert_string_equal(shell_expecting(0, "tallyho java --fresh-loader %s", line).out, "app1app1");
}

TEST(main_need_not_be_static) {
    need_jdk(25, "main must be static before JDK 25");
    shell_expecting(0,
                    "echo 'int calls; void main() { System.out.print(++calls); }' >Brief.java && "
                    "\"${JAVA_HOME:+$JAVA_HOME/bin/}javac\" Brief.java");
    assert_string_equal(
        shell_expecting(0, "tallyho java -r 2 --show-output -- -Xcheck:jni Brief").out, "11");
}

/* Each of four threads takes 40 ms and 2,000 faults. page-faults:u is counted by perf_event, as
 * hardware events are. */
TEST(all_the_programs_threads_are_added_up) {
    need_java();
    shell_expecting(0,
                    "tallyho java -r 2 -w 1 -e page-faults:u -o out.json -- -Dpage=%ld " CHECKED
                    "Subject threads",
                    sysconf(_SC_PAGESIZE));
    json_t *counts = at(load_result("out.json"), "benchmarks/0/runs/1/counts");
    assert_between(number_at(counts, "page-faults/value"), 8000, 9000);
    if (!json_is_null(at(counts, "page-faults:u/value")))
        assert_between(number_at(counts, "page-faults:u/value"), 8000, 9000);
    assert_between(number_at(counts, "cpu-time/value"), 160e6,
                   1.05 * number_at(counts, "wall-time/value"));
}

TEST(compiler_and_collector_are_apart) {
    need_java();
    shell_expecting(0, "tallyho java -r 2" SUBJECT "collect");
    json_t *run = at(load_result("out.json"), "benchmarks/0/runs/1");
    assert_true(number_at(run, "jvm/collector/counts/cpu-time/value") >
                number_at(run, "counts/cpu-time/value"));
    shell_expecting(0,
                    "tallyho java -r 1 -o out.json -- -Xbatch -cp \"$EXAMPLES\" WordCount 20000");
    run = at(load_result("out.json"), "benchmarks/0/runs/0");
    double compiling = number_at(run, "jvm/compiler/counts/cpu-time/value");
    assert_true(compiling > number_at(run, "jvm/other/counts/cpu-time/value"));
}

TEST(every_kind_of_exit_ends_only_its_run) {
    need_java();
    struct outcome outcome = shell_expecting(0, "tallyho java -r 5 --show-output" SUBJECT "exits");
    assert_string_equal(outcome.out, "");
    assert_lacks(outcome.err, "Exception");
    assert_log("run run run run run hook ");
    assert_int_equal(runs_saved(), 5);
}

TEST(what_follows_an_exit_is_neither_counted_nor_shown) {
    need_java();
    assert_string_equal(shell_expecting(0, "tallyho java -r 2 --show-output" SUBJECT "catch 0").out,
                        "");
    assert_true(number_at(load_result("out.json"), "benchmarks/0/runs/1/counts/cpu-time/value") <
                100e6);
    assert_contains(shell_expecting(3, "tallyho java" SUBJECT "catch 3").err, "status 3 in run 1");
    assert_contains(shell_expecting(0, "tallyho java -r 1 --ignore-failure" SUBJECT "catch 3").err,
                    "status 3, which is ignored");
}

TEST(a_virtual_thread_is_counted_and_may_exit) {
    need_jdk(21, "there are no virtual threads before JDK 21");
    shell_expecting(0, "tallyho java -r 2" SUBJECT "virtual");
    assert_true(number_at(load_result("out.json"), "benchmarks/0/runs/1/counts/cpu-time/value") >=
                40e6);
}

TEST(catching_every_exit_does_not_hang) {
    need_java();
    struct outcome outcome = shell("tallyho java -v -r 2" SUBJECT "swallow");
    /* Whether an error that is thrown into the loop lands outside its handlers is up to the JVM. */
    assert_contains(outcome.err, outcome.status == 0 ? "each run" : "goes on after System.exit");
}

TEST(threads_that_pile_up_are_warned_of) {
    need_java();
    assert_contains(shell_expecting(0, "tallyho java -r 3" SUBJECT "leak").err,
                    "left threads behind");
}

TEST(an_exception_keeps_the_runs_so_far) {
    need_java();
    const char *said = shell_expecting(1, "tallyho java -r 5" SUBJECT "throw").err;
    assert_contains(said, "java.io.IOException: the third run fails\n\tat Subject.main(");
    assert_contains(said, "main threw an exception in run 3");
    assert_int_equal(runs_saved(), 2);
}

TEST(so_do_a_signal_and_a_time_out) {
    need_java();
    shell_expecting(143,
                    "tallyho java -r 5" SUBJECT "hang & " AWAIT("[ -e log ]") "kill $!; wait $!");
    assert_int_equal(runs_saved(), 2);
    assert_contains(shell_expecting(124, "tallyho java -r 5 --timeout 1" SUBJECT "hang").err,
                    "time-out");
    assert_int_equal(runs_saved(), 2);
}

TEST(streams_start_afresh_though_closed) {
    need_java();
    assert_string_equal(
        shell_expecting(0, "echo words >in; tallyho java -r 3 --input in --stdout copy" SUBJECT
                           "copy && cat copy")
            .out,
        "words\n");
    assert_log("6 6 6 ");
}

/* In place of a JVM, a program that shows which signals it ignores. SIGCHLD is bit 16. */
TEST(the_jvm_inherits_an_ignored_sigchld) {
    need_java();
    shell_expecting(0, "mkdir -p fake; echo '#!/usr/bin/env -S grep -sh ^SigIgn /proc/self/status "
                       "--' >fake/java; chmod +x fake/java");
    for (int is_ignored = 0; is_ignored < 2; is_ignored++) {
        const char *out = shell("env --%s-signal=CHLD tallyho java --show-output -- fake/java Main",
                                is_ignored ? "ignore" : "default")
                              .out;
        assert_contains(out, "SigIgn:");
        assert_int_equal(strtoull(out + strlen("SigIgn:"), NULL, 16) >> 16 & 1, is_ignored);
    }
}

TEST(mistakes_are_named) {
    need_java();
    static const struct {
        int status;
        const char *line, *message;
    } cases[] = {
        {1, "tallyho java -- Nowhere", "Could not find or load main class Nowhere"},
        {1, "tallyho java -- java.lang.String", "before it called main"},
        {127, "JAVA_HOME=/nowhere tallyho java -- Main", "install a JDK"},
        {125, "tallyho java", "needs a class"},
        {125, "tallyho java -cp app.jar Main", "put -- before"},
        {125, "tallyho java --range n=1..2 Main {n}", "no --param or --range"},
        {125, "touch Main.java; tallyho java Main.java", "compile it with javac"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_contains(shell_expecting(cases[i].status, "%s", cases[i].line).err,
                        cases[i].message);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_share_a_jvm_and_each_is_shown),
        cmocka_unit_test(the_jvm_is_pinned_from_its_start),
        cmocka_unit_test(a_fresh_loader_resets_static_fields),
        cmocka_unit_test(a_module_runs_with_either_loader),
        cmocka_unit_test(main_need_not_be_static),
        retried_test(all_the_programs_threads_are_added_up),
        retried_test(compiler_and_collector_are_apart),
        cmocka_unit_test(every_kind_of_exit_ends_only_its_run),
        retried_test(what_follows_an_exit_is_neither_counted_nor_shown),
        cmocka_unit_test(a_virtual_thread_is_counted_and_may_exit),
        cmocka_unit_test(catching_every_exit_does_not_hang),
        cmocka_unit_test(threads_that_pile_up_are_warned_of),
        cmocka_unit_test(an_exception_keeps_the_runs_so_far),
        retried_test(so_do_a_signal_and_a_time_out),
        cmocka_unit_test(streams_start_afresh_though_closed),
        cmocka_unit_test(the_jvm_inherits_an_ignored_sigchld),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
