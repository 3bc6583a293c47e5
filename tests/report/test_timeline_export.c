/* `tallyho report --format trace`: series, several results, and damaged ones. */
#include "base/common.h"
#include "base/text.h"
#include "support/tracing.h"

#define REPORT "timeout 60 tallyho report -f trace "

/* Writes a result with these members, in which ' stands for ". */
static void make_result(const char *path, const char *members) {
    char text[2048];
    size_t length = (size_t)snprintf(text, sizeof text, "{'tallyho': 1, %s}", members);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    write_file(path, text, length);
}

#define TIMELINE(start, calls)                                                                     \
    "'timeline': {'start_unix_ns': " start ", 'labels': [{'name': 'a'}, {'name': 'b'}], "          \
    "'processes': [{'pid': 7, 'name': 'app', 'threads': [{'tid': 7, 'name': 'app', " calls "}]}]}"
#define CALLS(labels, starts, durations)                                                           \
    "'label_index': [" labels "], 'start_ns': [" starts "], 'duration_ns': [" durations "]"
#define TWO_CALLS CALLS("0, 1", "0, 1005", "5000, 20")

static void a_sample_is_drawn_over_its_own_time_and_a_gap_is_no_zero(void **state) {
    (void)state;
    make_result("s.json", "'series': [{'name': 's', 'dropped': 4, 'time_ns': [1000, 3000, 7000], "
                          "'counts': {'cpu-time': {'source': 'kernel', 'unit': 'ns', "
                          "'values': [5, null, 9]}}}]");
    json_t *events = trace_of("s.json");
    static const int times[] = {0, 3000, 7000}, values[] = {5, 9, 9};
    for (size_t i = 0; i < LENGTH(times); i++) {
        assert_int_equal(start_ns(nth_event(events, "C", "cpu-time (ns)", i)), times[i]);
        assert_int_equal(number_at(nth_event(events, "C", "cpu-time (ns)", i), "args/kernel"),
                         values[i]);
    }
    assert_null(nth_event(events, "C", "cpu-time (ns)", 3));
    for (size_t i = 0; i < 4; i++) {
        json_t *flag = nth_event(events, "C", "cpu-time is missing", i);
        assert_int_equal(number_at(flag, "args/flag"), start_ns(flag) == 1000);
    }
    assert_non_null(nth_event(events, "i", "the series ends here; samples dropped: 4", 0));
    assert_contains(shell_expecting(0, REPORT "s.json").err, "did not fit the series \"s\": 4");
}

static long long step_ns(json_t *events, const char *counter, size_t n) {
    return start_ns(nth_event(events, "C", counter, n));
}

static void a_programs_series_and_calls_share_the_axis(void **state) {
    (void)state;
    shell_expecting(
        0, "TALLYHO_TRACE=on TALLYHO_OUTPUT=r.json timeout 60 timeline_scenes with-series");
    json_t *events = trace_of("r.json series.json");
    json_t *a = nth_event(events, "X", "a", 0), *b = nth_event(events, "X", "b", 0);
    assert_between(step_ns(events, "page-faults", 0), 0, start_ns(a));
    assert_between(step_ns(events, "page-faults", 1), end_ns(a), start_ns(b));
    assert_between(step_ns(events, "page-faults", 2), end_ns(b),
                   start_ns(nth_event(events, "X", "c", 0)));
}

/* The call is open at the kill, so it ends just when the last interval does. */
static void intervals_and_calls_share_the_axis(void **state) {
    (void)state;
    shell_expecting(137, "SCRIPT=a@ timeout 60 tallyho stat -I 1h --trace on -o r.json "
                         "timeline_scenes script");
    json_t *events = trace_of("r.json"), *call = nth_event(events, "X", "a", 0);
    assert_int_equal(step_ns(events, "page-faults", 0), 0);
    assert_true(start_ns(call) > 0);
    assert_between(step_ns(events, "page-faults", 1), end_ns(call) - 2, end_ns(call) + 2);
}

static void results_with_the_same_ids_get_their_own_rows(void **state) {
    (void)state;
    make_result("x.json", TIMELINE("1700000000000002001", TWO_CALLS));
    make_result("y.json", TIMELINE("1700000000000000000", TWO_CALLS));
    json_t *events = trace_of("x.json y.json");
    assert_string_equal(name_of_process(events, 0), "x.json: app (pid 7)");
    assert_string_equal(name_of_process(events, 1), "y.json: app (pid 7)");
    assert_true(number_at(nth_thread(events, 0), "pid") != number_at(nth_thread(events, 1), "pid"));
    assert_string_equal(script_of(events, 0), "ab))");
    assert_string_equal(script_of(events, 1), "ab))");
    assert_int_equal(start_ns(nth_event(events, "X", "b", 0)), 3006);
    assert_int_equal(start_ns(nth_event(events, "X", "b", 1)), 1005);
}

static void ranks_are_not_merged(void **state) {
    (void)state;
    shell_expecting(0, "for rank in 0 1; do PMI_RANK=$rank PMI_SIZE=2 SCRIPT='ab))' timeout 60 "
                       "tallyho stat --trace on -o run.%%r.json timeline_scenes script; done");
    json_t *events = trace_of("run.0.json run.1.json");
    assert_contains(name_of_process(events, 0), "rank 0: timeline_scenes");
    assert_contains(name_of_process(events, 1), "rank 1: timeline_scenes");
    assert_string_equal(script_of(events, 1), "ab))");
    shell_expecting(0, "timeout 60 tallyho report -f json -o job.json run.0.json run.1.json");
    assert_contains(shell_expecting(2, REPORT "job.json").err, "give the ranks' own files");
}

/* Rank 0 runs no region, and rank 2's file is cut short. The second trace meets the first. */
static void strays_in_a_jobs_folder_do_not_stop_its_trace(void **state) {
    (void)state;
    shell_expecting(0, "mkdir job; export PMI_SIZE=3 SCRIPT='ab))'; "
                       "PMI_RANK=0 timeout 60 tallyho stat --trace on -o job/%%r.json true && "
                       "PMI_RANK=1 timeout 60 tallyho stat --trace on -o job/%%r.json "
                       "timeline_scenes script && head -c 99 job/1.json >job/2.json && "
                       "timeout 60 tallyho report -f json -o job/all.json job && " REPORT
                       "-o job/trace.json job");
    const char *said = shell_expecting(0, REPORT "-o job/trace.json job").err;
    assert_contains(said, "\"job/0.json\" is left out: it has no timeline");
    assert_contains(said, "\"job/2.json\" is left out: it is cut short");
    assert_contains(said, "\"job/all.json\" is left out: it is a merged result");
    json_t *events = trace_of("job");
    assert_contains(name_of_process(events, 0), "rank 1: timeline_scenes");
    assert_string_equal(script_of(events, 0), "ab))");
    assert_contains(shell_expecting(2, REPORT "-o job/1.json job").err, "would destroy");
}

static void a_result_without_a_log_says_how_to_get_one(void **state) {
    (void)state;
    shell_expecting(0, "timeout 60 tallyho stat -o r.json regions_life simple");
    struct outcome outcome = shell_expecting(2, REPORT "-o none.json r.json");
    assert_contains(outcome.err, "\"r.json\" has no timeline and no series");
    assert_contains(outcome.err, "--trace on");
    shell_expecting(1, "test -e none.json");
    shell_expecting(0, "timeout 60 tallyho stat -I 1h -o r.json regions_life simple");
    outcome = shell_expecting(0, REPORT "r.json");
    assert_contains(outcome.err, "the trace has only its series");
    assert_contains(outcome.out, "\"ph\":\"C\"");
}

static void names_stay_text(void **state) {
    (void)state;
    shell_expecting(0, "timeout 60 tallyho stat --trace on -o r.json timeline_scenes odd-name");
    assert_non_null(nth_event(trace_of("r.json"), "X", "\"\\\n\033[1m\\xff\xc3\xa9", 0));
    assert_true(th_is_plain(shell_expecting(0, "tr -d '\\n' < t.json").out));
}

static void damage_is_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"'timeline': []", "timeline is not an object"},
        {"'timeline': {'labels': []}", "timeline.processes is missing"},
        {TIMELINE("-1", TWO_CALLS), "timeline.start_unix_ns is not a whole number"},
        {TIMELINE("1", CALLS("0", "0.5", "1")), "threads[0].start_ns[0] is not a whole number"},
        {TIMELINE("1", CALLS("0, 1", "0, 1", "5")), "a duration for each call"},
        {TIMELINE("1", CALLS("2", "0", "5")), "past the list of labels"},
        {TIMELINE("1", CALLS("0, 1", "9, 1", "1, 1")), "in the order of their starts"},
        {TIMELINE("1", CALLS("0, 1", "0, 4", "5, 2")), "outlasts the one around it"},
        {TIMELINE("1", CALLS("0", "1e19", "1e19")), "out of range"},
        {TIMELINE("1", TWO_CALLS ", 'open_index': [2]"), "open_index past its calls"},
        {TIMELINE("1", TWO_CALLS ", 'open_index': [1, 0]"), "rising order"},
        {"'series': [{'name': 's', 'time_ns': [], 'start_unix_ns': 'x'}]",
         "series[0].start_unix_ns"},
        {"'regions': [{'name': 'a', 'calls': 1, 'call_histogram': {'edges_ns': [1], 'calls': "
         "[1]}}]",
         "regions[0].call_histogram does not have one more edge"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        make_result("bad.json", cases[i][0]);
        assert_contains(shell_expecting(2, REPORT "bad.json").err, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_is_drawn_over_its_own_time_and_a_gap_is_no_zero),
        cmocka_unit_test(a_programs_series_and_calls_share_the_axis),
        cmocka_unit_test(intervals_and_calls_share_the_axis),
        cmocka_unit_test(results_with_the_same_ids_get_their_own_rows),
        cmocka_unit_test(ranks_are_not_merged),
        cmocka_unit_test(strays_in_a_jobs_folder_do_not_stop_its_trace),
        cmocka_unit_test(a_result_without_a_log_says_how_to_get_one),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(damage_is_named),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
