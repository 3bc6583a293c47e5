/* Profiles of wall-time. The program's own clock is the oracle, so a busy machine changes nothing.
 */
#include "support/profiling.h"
#include "support/retry.h"

#include <stdbool.h>
#include <stdlib.h>

enum { PERIOD_NS = 2000000 };

static double inclusive_ns(json_t *result, const char *function) {
    return PERIOD_NS * number_atf(result, "profile/functions/%s/inclusive_samples", function);
}

static double own_ns(json_t *result, const char *function) {
    char path[256];
    snprintf(path, sizeof path, "profile/functions/%s", function);
    return at(result, path) ? PERIOD_NS * samples_in(result, function) : 0;
}

static double timed_ns(const char *output, const char *function) {
    assert_contains(output, function);
    return atof(strstr(output, function) + strlen(function));
}

static const char *report(const char *options) {
    return squeezed(shell_expecting(0, "tallyho report %s r.json", options).out);
}

/* A busy machine may keep a thread from a CPU, in its wait or outside, and tallyho from a look. */
static void assert_wait(json_t *result, const char *output, const char *call, const char *function,
                        double least_ns) {
    char name[128];
    snprintf(name, sizeof name, "[waiting in %s] %s", call, function);
    assert_true(own_ns(result, name) + own_ns(result, "[waiting, not seen]") >= least_ns);
    assert_between(own_ns(result, name), 0, timed_ns(output, function) + 2 * PERIOD_NS);
}

/* The program fails if a wait is cut short. */
TEST(waits_of_threads_and_children_have_their_calls_and_lengths) {
    need_sampling();
    const char *output =
        shell_expecting(0, "tallyho profile -e wall-time -o r.json profile_waits").out;
    json_t *result = load_result("r.json");
    assert_wait(result, output, "clock_nanosleep", "in_sleep", 90e6);
    assert_wait(result, output, "epoll_pwait", "in_epoll", 90e6);
    assert_wait(result, output, "rt_sigtimedwait", "in_signal_wait", 90e6);
    assert_wait(result, output, "clock_nanosleep", "in_naps", 150e6);
    assert_between(own_ns(result, "computing"), 50e6, timed_ns(output, "computing") + 10e6);
    assert_between(number_at(result, "profile/threads/0/samples") * PERIOD_NS,
                   timed_ns(output, "in_sleep") + timed_ns(output, "computing") +
                       timed_ns(output, "in_naps") - 10 * PERIOD_NS,
                   whole_count(result) + 10 * PERIOD_NS);
    assert_true(number_at(result, "profile/threads/second/waiting_samples") >= 45);

    assert_contains(report(""), "all threads together ran for");
    assert_contains(report("--by thread"), "running waiting");
    assert_contains(report("--by process --format csv"), "waiting_samples");
    assert_contains(report("--by line"), "profile_waits.c:");
    assert_contains(report("--format callgrind"), "[waiting in epoll_pwait] in_epoll");
    assert_contains(report("--format folded"), ";[waiting in epoll_pwait] in_epoll ");
#ifdef __x86_64__
    assert_contains(report("--format folded"), ";run_thread;in_epoll;");
#endif
    shell_expecting(0, "tallyho profile -e wall-time -o old.json sleep 0.01");
    assert_contains(shell_expecting(0, "tallyho diff --format json old.json r.json").out,
                    "[waiting in clock_nanosleep] in_naps");
}

TEST(waits_that_were_missed_are_not_charged_to_later_ones) {
    need_sampling();
    const char *output =
        shell_expecting(0, "tallyho profile -e wall-time -o r.json profile_waits late").out;
    json_t *result = load_result("r.json");
    assert_true(own_ns(result, "[waiting, not seen]") >= 300e6);
    assert_true(own_ns(result, "[waiting in epoll_pwait] in_epoll") <=
                timed_ns(output, "in_epoll") + 2 * PERIOD_NS);
    assert_true(own_ns(result, "[waiting in ppoll] in_later_naps") <=
                timed_ns(output, "in_later_naps") + 5 * PERIOD_NS);
}

TEST(a_frame_pointer_that_no_callee_saved_is_found) {
    need_sampling();
#ifndef __x86_64__
    skip_because("the search for a frame pointer reads x86-64 code");
#endif
    profile_of("-e wall-time profile_waits framed");
    const char *stacks = report("--format folded");
    assert_contains(stacks, ";framed;fixed_frame;");
    assert_contains(stacks, ";framed;growing_frame;");
#ifndef TALLYHO_SANITIZED /* which has a vfork() of its own */
    assert_contains(stacks, "[waiting in vfork] spawning");
#endif
    assert_null(strstr(stacks, "litter;fixed_frame"));
    assert_null(strstr(stacks, "litter;growing_frame"));
}

/* Two threads compute for 100 ms each on one CPU. */
TEST(waiting_for_a_cpu_is_not_running) {
    need_sampling();
    json_t *result = profile_of("-e wall-time profile_waits crowd");
    assert_true(own_ns(result, "[waiting for a CPU]") >= 80e6);
    assert_true(inclusive_ns(result, "computing") >= own_ns(result, "computing") + 50e6);
}

TEST(attaching_finds_a_wait_that_has_begun) {
    need_sampling();
    struct outcome outcome = shell_expecting(
        0, "rm -f ready; profile_waits hang & " AWAIT(
               "[ -e ready ]") "tallyho profile -e wall-time -o r.json -p $! sleep 0.2; kill $!");
    json_t *result = load_result("r.json");
    if (strstr(outcome.err, "ptrace_scope"))
        assert_true(own_ns(result, "[waiting, not seen]") >= 150e6);
    else
        assert_between(own_ns(result, "[waiting in epoll_pwait] until_killed"), 150e6,
                       whole_count(result) + 100e6);
}

TEST(a_plain_profile_of_a_program_that_waits_points_to_wall_time) {
    need_sampling();
    assert_contains(squeezed(shell_expecting(0, "tallyho profile -o r.json sleep 0.3").err),
                    "`tallyho profile -e wall-time` shows where");
    assert_contains(report(""), "mostly waited");
    assert_null(strstr(shell_expecting(0, "tallyho profile -e wall-time sleep 0.1").err, "mostly"));
}

TEST(time_queued_for_a_cpu_does_not_point_to_wall_time) {
    need_sampling();
    const char *commands[] = {"profile_waits compute", "sh -c 'profile_waits compute; true'"};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        struct outcome outcome =
            shell_expecting(0, "profile_waits jostle tallyho profile -e cpu-time %s", commands[i]);
        assert_contains(outcome.err, "computing");
        assert_null(strstr(outcome.err, "mostly"));
    }
}

TEST(a_wait_in_python_has_the_scripts_function_and_line) {
    need_sampling();
    if (shell("/usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'").status != 0)
        skip_because("there is no Python 3.11 or later");
#ifndef __x86_64__
    skip_because("the stack of a waiting thread may be cut here");
#endif
    static const char script[] = "import threading\n"
                                 "def patient():\n"
                                 "    for _ in range(5): threading.Event().wait(0.1)\n"
                                 "patient()\n";
    write_file("wait.py", script, strlen(script));
    profile_of("-e wall-time /usr/bin/python3 wait.py");
    assert_contains(report("--by line"), "wait.py:3 [waiting in futex] patient");
}

TEST(node_names_its_functions_and_leaves_no_files) {
    need_sampling();
    if (shell("command -v node").status != 0)
        skip_because("node is not installed");
    static const char script[] =
        "function hot() { let s = 0; for (let i = 0; i < 1e5; i++) s += Math.sqrt(i); return s; }\n"
        "let sum = 0; while (process.cpuUsage().user < 250000) sum += hot();\n"
        "console.log(sum > 0 ? process.pid : 0);\n";
    bool has_foreign_map = *shell("find /tmp -maxdepth 1 -name 'perf-*.map' ! -uid $(id -u)").out;
    write_file("hot.js", script, strlen(script));
    struct outcome outcome =
        shell_expecting(0, "tallyho profile -e cpu-time --top all node hot.js");
    assert_int_equal(occurrences(outcome.out, "\n"), 1);
    assert_true(atoi(outcome.out) > 0);
    assert_contains(outcome.err, has_foreign_map ? "--perf-basic-prof" : "hot.js:1");
    shell_expecting(0, "[ ! -e /tmp/perf-%d.map ] && ! ls *.log", atoi(outcome.out));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        retried_test(waits_of_threads_and_children_have_their_calls_and_lengths),
        retried_test(waits_that_were_missed_are_not_charged_to_later_ones),
        retried_test(a_frame_pointer_that_no_callee_saved_is_found),
        retried_test(waiting_for_a_cpu_is_not_running),
        retried_test(attaching_finds_a_wait_that_has_begun),
        retried_test(a_plain_profile_of_a_program_that_waits_points_to_wall_time),
        retried_test(time_queued_for_a_cpu_does_not_point_to_wall_time),
        retried_test(a_wait_in_python_has_the_scripts_function_and_line),
        retried_test(node_names_its_functions_and_leaves_no_files),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
