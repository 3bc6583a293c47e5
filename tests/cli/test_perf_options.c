/* perf's options on `stat` and `profile`. The patterns fit what perf 6.1 prints. */
#include "base/common.h"
#include "support/sets.h"
#include "support/shell.h"

#include <math.h>
#include <stdlib.h>

#define VALUE "([0-9]+|<not (supported|counted)>)"
#define REST "[0-9]+,[0-9]+\\.[0-9]{2},[0-9.]*,[^,]*"

/* The lines of `stat`, without any warning of a busy machine, are left in the file "lines". */
static void run_stat(const char *arguments) {
    shell_expecting(0, "tallyho stat %s 2>all && grep -v '^# warning' all >lines", arguments);
}

static void assert_lines(int count, const char *pattern) {
    if (atoi(shell("grep -cEx '%s' lines", pattern).out) != count)
        fail_msg("not %d lines are %s:\n%s", count, pattern, shell("cat lines").out);
}

TEST(csv_has_perfs_default_events_and_fields) {
    run_stat("-x, true");
    assert_string_equal(shell("cut -d, -f3 lines | xargs").out,
                        "task-clock context-switches cpu-migrations page-faults cycles "
                        "instructions branches branch-misses\n");
    assert_lines(1,
                 "[0-9]+\\.[0-9]{2},msec,task-clock,[0-9]+,100.00,[0-9]\\.[0-9]{3},CPUs utilized");
    assert_lines(1, "[0-9]+,,page-faults,[0-9]+,100.00,[0-9]+\\.[0-9]{3},[KM]?/sec");
    assert_lines(7, VALUE ",,[a-z-]+," REST);
}

TEST(events_keep_their_order_and_spelling_and_values) {
    run_stat("-x '\\t' -e faults,duration_time -e '{cpu-clock,load-bytes}' -o r.json true");
    assert_string_equal(shell("cut -f2,3 lines | xargs").out,
                        "faults ns duration_time msec cpu-clock bytes load-bytes\n");
    json_t *counts = at(load_result("r.json"), "counts");
    assert_near(atof(shell("sed -n 1p lines").out), number_at(counts, "page-faults/value"), 0);
    assert_near(atof(shell("sed -n 2p lines").out), number_at(counts, "wall-time/value"), 0);
    assert_true(fabs(atof(shell("sed -n 3p lines").out) -
                     number_at(counts, "cpu-time/value") / 1e6) < 0.0051);
    assert_lines(1, "<not supported>\tbytes\tload-bytes\t0\t100.00\t\t");
}

TEST(repeats_give_the_mean_and_its_error) {
    run_stat("-x, -r2 -e duration_time -o r.json true");
    assert_lines(1, "[0-9]+,ns,duration_time,[0-9]+\\.[0-9]{2}%," REST);
    json_t *runs = at(load_result("r.json"), "runs");
    double a = number_at(runs, "0/counts/wall-time/value"),
           b = number_at(runs, "1/counts/wall-time/value");
    assert_near(atof(shell("cat lines").out), (a + b) / 2, 1e-5);
    assert_true(fabs(atof(shell("cut -d, -f4 lines").out) - 100 * fabs(a - b) / (a + b)) < 0.0051);
}

TEST(intervals_have_a_time_and_no_total) {
    run_stat("-x, -I 20 -e faults sleep 0.1");
    assert_lines(atoi(shell("wc -l <lines").out), " {5}[0-9]\\.[0-9]{9}," VALUE ",,faults," REST);
    run_stat("-j --interval-print 20 -e faults sleep 0.1");
    shell_expecting(0, "jq -se 'length > 0 and all(.interval > 0)' lines");
}

TEST(json_has_perfs_keys_first) {
    run_stat("-j -r2 -e task-clock true");
    assert_string_equal(shell("jq -r 'to_entries[:9][] | .key, (.value | type)' lines | xargs").out,
                        "counter-value string unit string event string variance number "
                        "event-runtime number pcnt-running number metric-value number "
                        "metric-unit string source string\n");
}

TEST(a_file_gets_the_lines_as_from_perf) {
    assert_string_equal(
        shell_expecting(3, "tallyho stat -x, -e faults -o lines sh -c 'exit 3'").err, "");
    assert_lines(1, "# started on .* [0-9]{4}");
    assert_lines(1, "");
    assert_lines(1, "[0-9]+,,faults," REST);
    shell_expecting(125, "tallyho stat -x, true 2>/dev/full");
    assert_contains(shell_expecting(125, "tallyho stat -x, -j true").err, "give one");
}

TEST(detail_adds_perfs_cache_events) {
    run_stat("-x, -d -e faults true");
    assert_string_equal(shell("cut -d, -f3 lines | xargs").out,
                        "faults L1-dcache-loads L1-dcache-load-misses LLC-loads LLC-load-misses\n");
    run_stat("-x, -ddd true");
    assert_lines(20, ".*," REST);
    assert_contains(shell_expecting(0, "tallyho stat -d true").err, "LLC-load-misses");
}

TEST(a_count_from_no_counter_says_so) {
    const char *command = "--translate always -d -e instructions,task-clock true";
    shell_expecting(0, "tallyho stat -j %s 2>lines", command);
    struct outcome reason =
        shell("jq -r 'select(.event == \"instructions\").reason // empty' lines");
    if (*reason.out)
        skip_for_known_cause(reason.out, NO_TRANSLATOR);
    assert_string_equal(shell("jq -r .source lines | uniq | xargs").out,
                        "translated kernel modelled\n");
    shell_expecting(0, "tallyho stat -x, %s 2>lines", command);
    assert_lines(1, "[0-9]+,,instructions,[0-9]+,100.00,,\\[translated\\]");
    assert_lines(1, ".*,task-clock,.*\\[under translation\\]");
    assert_lines(4, ".*\\[modelled\\]");
    assert_near(atof(shell("grep L1-dcache-load-misses lines | cut -d, -f6").out),
                100 * atof(shell("sed -n 4p lines").out) / atof(shell("sed -n 3p lines").out),
                0.02);
}

TEST(a_profile_takes_a_frequency_and_a_call_graph) {
    assert_contains(shell_expecting(125, "tallyho profile -F 99 -e faults true").err, "--period");
    assert_contains(shell_expecting(125, "tallyho profile -F 99 -c 1000 true").err, "give one");
    assert_contains(shell_expecting(125, "tallyho profile -F 0 true").err, "samples a second");
    assert_contains(shell_expecting(125, "tallyho profile --call-graph ./app").err, "dwarf");
    struct outcome outcome = shell("tallyho profile -F 500 --call-graph dwarf,4096 -o r.json true");
    if (outcome.status != 0)
        skip_for_known_cause(outcome.err, PERF_DENIED);
    assert_near(number_at(load_result("r.json"), "profile/period"), 2000000, 0);
    assert_non_null(at(load_result("r.json"), "profile/stacks"));
    shell_expecting(0, "tallyho profile --freq max true");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(csv_has_perfs_default_events_and_fields),
        cmocka_unit_test(events_keep_their_order_and_spelling_and_values),
        cmocka_unit_test(repeats_give_the_mean_and_its_error),
        cmocka_unit_test(intervals_have_a_time_and_no_total),
        cmocka_unit_test(json_has_perfs_keys_first),
        cmocka_unit_test(a_file_gets_the_lines_as_from_perf),
        cmocka_unit_test(detail_adds_perfs_cache_events),
        cmocka_unit_test(a_count_from_no_counter_says_so),
        cmocka_unit_test(a_profile_takes_a_frequency_and_a_call_graph),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
