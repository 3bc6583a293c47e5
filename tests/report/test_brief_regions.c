/* What regions, BLAS routines and series show by default. */
#include "support/shell.h"
#include "support/testing.h"

#include <stdlib.h>

#define TIME(ns) "'wall-time': {'value': " #ns ", 'unit': 'ns', 'source': 'clock'}"
#define COUNT(name, value) "'" name "': {'value': " #value ", 'source': 'hardware'}"
#define MISSING(name) "'" name "': {'value': null, 'source': 'unavailable', 'reason': 'no PMU'}"
#define THREAD(pid, tid) "{'pid': " #pid ", 'tid': " #tid ", 'calls': 1}"
#define ROUTINE(name, ns, own_ns, threads)                                                         \
    "{'name': '" name "', 'calls': 1, 'inclusive_share': 0.5, 'sizes': [], 'threads': [" threads   \
    "], 'counts': {" TIME(ns) "}, 'exclusive': {" TIME(own_ns) "}}"

/* `members` has ' for ". */
static const char *shown(const char *options, const char *members) {
    char *text;
    assert_true(asprintf(&text, "{'tallyho': 1, %s}", members) > 0);
    for (char *quote; (quote = strchr(text, '\''));)
        *quote = '"';
    write_file("r.json", text, strlen(text));
    free(text);
    return squeezed(shell_expecting(0, "timeout 60 tallyho report %s r.json", options).out);
}

/* A table with a total has two rules. */
static void assert_one_narrow_table(const char *text) {
    assert_int_equal(occurrences(text, "\n  ---"), 2);
    for (const char *line = text; *line; line += strcspn(line, "\n") + 1)
        if (strcspn(line, "\n") > 100)
            fail_msg("a line is too wide in:\n%s", text);
}

static void a_program_prints_one_table(void **state) {
    (void)state;
    const char *text = shell_expecting(0, "timeout 60 function_table 2").err;
    assert_one_narrow_table(text);
    assert_contains(squeezed(text), "\n region calls time share exclusive p50 gflops\n");
    assert_contains(text, "\n    gemv ");
    assert_lacks(text, "ticks");
}

static void stat_adds_a_row_and_a_note(void **state) {
    (void)state;
    const char *text =
        shell_expecting(0, "timeout 60 tallyho stat -e page-faults -o r.json function_table 2").err;
    assert_one_narrow_table(text);
    assert_contains(text, "\n  whole command  ");
    assert_int_equal(occurrences(text, "page-faults"), 1);
    assert_contains(text, " cpu-time, ");
    assert_lacks(text, "ticks");
    assert_contains(squeezed(shell_expecting(0, "tallyho report -v r.json").out), "\n ticks ");
}

static void ticks_are_shown_if_they_were_named(void **state) {
    (void)state;
    static const char *const ways[] = {"tallyho stat -o r.json -e ticks",
                                       "tallyho stat -o r.json -e wall-time,cpu-time,ticks",
                                       "env TALLYHO_OUTPUT=r.json TALLYHO_EVENTS=ticks"};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        assert_contains(shell_expecting(0, "timeout 60 %s function_table 2", ways[i]).err,
                        " ticks ");
        assert_contains(shell_expecting(0, "tallyho report r.json").out, " ticks ");
        assert_contains(squeezed(shell_expecting(0, "tallyho report -v r.json").out),
                        "\n region ticks ");
    }
}

static void each_figure_of_the_command_is_in_the_row_or_in_the_note(void **state) {
    (void)state;
    const char *text = shown(
        "", "'counts': {" COUNT("loads", 70) "," COUNT("stores", 8) "," MISSING("cycles") "," TIME(
                900) ", 'faults': {'value': 3, 'source': 'kernel', 'under_translation': true, "
                     "'note': 'few'},"
                     "'flops': {'value': 5, 'source': 'hardware', 'coverage': 0.5}},"
                     "'regions': [{'name': 'a', 'calls': 2, 'counts': {" TIME(400) "," COUNT(
                         "loads", 60) "}}]");
    assert_contains(text, "\n a 2 400 ns 60\n");
    assert_contains(text, "\n whole command 900 ns 70\n");
    assert_contains(text, "whole command: 8 stores, 5 flops from 50% (hardware); cycles [1] "
                          "(unavailable); 3 faults [2]");
    assert_contains(text, "(kernel*)\n * under translation");
    assert_contains(text, "\n [1] no PMU\n [2] few\n");
}

static void a_long_remedy_is_given_once(void **state) {
    (void)state;
#define REMEDY "turn on the virtual PMU in the hypervisor, or use a bare-metal machine"
#define LACKING(name, why)                                                                         \
    "'" name "': {'value': null, 'source': 'unavailable', 'reason': '" why "'}"
    const char *text = shown(
        "", "'counts': {" LACKING("a", "one; " REMEDY) "," LACKING("b", "two; " REMEDY) "," LACKING(
                "c", "three; wait") "," LACKING("d", "four; wait") "}");
    assert_contains(text, "\n [1] one; " REMEDY
                          "\n [2] two; see [1]\n [3] three; wait\n [4] four; wait\n");
}

static void an_event_that_no_region_has_costs_no_column(void **state) {
    (void)state;
#define REGION(name, cycles) "{'name': '" name "', 'calls': 1, 'counts': {" TIME(5) "," cycles "}}"
    const char *none =
        "'regions': [" REGION("a", MISSING("cycles")) "," REGION("b", MISSING("cycles")) "]";
    assert_contains(shown("", none), "\n region calls time\n");
    assert_contains(shown("", none), "\n in regions: cycles [1] (unavailable)\n [1] no PMU\n");
    assert_contains(shown("-v", none), "\n region cycles\n");
    assert_contains(shown("", "'regions': [" REGION("a", MISSING("cycles")) "," REGION(
                                  "b", COUNT("cycles", 7)) "]"),
                    "\n a 1 5 ns [1] -\n b 1 5 ns 7\n");
}

/* dgesv's time includes that of the dgemm which it called. */
static void the_time_outside_blas_is_what_the_routines_leave(void **state) {
    (void)state;
    const char *run = "'counts': {" TIME(800) "}, 'regions': [" ROUTINE(
        "dgesv", 600, 200, THREAD(1, 1)) "," ROUTINE("dgemm", 400, 400, THREAD(1, 1)) "]";
    const char *text = shown("", run);
    assert_contains(text, "\n routine calls time share exclusive\n clock of command clock\n");
    assert_contains(text, "\n dgesv 1 600 ns 75.0% 200 ns\n");
    assert_contains(text, "\n outside BLAS 200 ns 25.0%\n whole command 800 ns 100.0%\n");
    assert_contains(shown("-f csv", run), "\noutside-blas,,,,wall-time,200,ns,clock,,,\n");
}

static void several_callers_give_only_a_bound(void **state) {
    (void)state;
    const char *text = shown("", "'counts': {" TIME(800) "}, 'regions': [" ROUTINE(
                                     "dgemm", 500, 500, THREAD(1, 1) "," THREAD(1, 2)) "]");
    assert_contains(text, "\n outside BLAS [1] -\n");
    assert_contains(text, "may overlap; it is at least 300 ns");
    text = shown(
        "", "'counts': {" TIME(800) "}, 'regions': [" ROUTINE(
                "dgemm", 700, 700, THREAD(1, 1)) "," ROUTINE("ddot", 700, 700, THREAD(2, 2)) "]");
    assert_contains(text, "\n dgemm 1 700 ns 50.0%\n");
    assert_contains(text, "\n outside BLAS [1] -\n");
    assert_lacks(text, "at least");
}

/* The schema lets each of these fields be left out. */
static void what_a_result_leaves_out_is_not_taken_for_zero(void **state) {
    (void)state;
    assert_lacks(shown("", "'counts': {" TIME(800) "}, 'regions': [{'name': 'dgemm', 'calls': 1, "
                                                   "'sizes': [], 'threads': [" THREAD(
                                                       1, 1) "], 'counts': {" TIME(500) "}}]"),
                 "outside BLAS");
    assert_contains(
        shown("", "'counts': {" COUNT(
                      "loads", 70) "}, "
                                   "'statistics': {'loads': {'runs': 3, 'min': 60, 'max': 90}}"),
        "\n loads 70 60 90 hardware\n");
    assert_contains(shown("",
                          "'regions': [{'name': 'a', 'calls': 1}], 'peak': {'source': 'cached', "
                          "'kernel': 'avx', 'gflops': {'double': 1, 'single': 2}}"),
                    "(avx, cached)");
}

static void the_probes_are_mentioned_where_they_matter(void **state) {
    (void)state;
#define PROBED(ns)                                                                                 \
    "'probe_cost': {'counts': {" TIME(20) "}, 'inside': {" TIME(                                   \
        10) "}},"                                                                                  \
            "'regions': [{'name': 'a', 'calls': 10, 'counts': {" TIME(ns) "}}]"
    assert_contains(shown("", PROBED(10000)), "the probes: 20 ns a call, of which 10 ns");
    assert_lacks(shown("", PROBED(40000)), "probes");
    assert_contains(shown("-v", PROBED(40000)), "probes");
}

static void a_series_is_its_samples_or_its_plots(void **state) {
    (void)state;
#define SERIES(values)                                                                             \
    "'series': [{'name': 's', 'time_ns': [" values "], 'counts': {'loads': {'source': "            \
    "'modelled', 'note': 'a model', 'values': [" values "]}}}]"
    const char *text = shown("", SERIES("1, 2, 3"));
    assert_contains(text, "\n 2 3 ns 3\n");
    assert_int_equal(occurrences(text, "\n ---"), 1);
    text = shown("", SERIES("1, 2, 3, 4, 5, 6, 7, 8, 9"));
    assert_contains(text, " 9 modelled [1]\n\n [1] a model\n");
    assert_int_equal(occurrences(text, "\n ---"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_prints_one_table),
        cmocka_unit_test(stat_adds_a_row_and_a_note),
        cmocka_unit_test(ticks_are_shown_if_they_were_named),
        cmocka_unit_test(each_figure_of_the_command_is_in_the_row_or_in_the_note),
        cmocka_unit_test(a_long_remedy_is_given_once),
        cmocka_unit_test(an_event_that_no_region_has_costs_no_column),
        cmocka_unit_test(the_time_outside_blas_is_what_the_routines_leave),
        cmocka_unit_test(several_callers_give_only_a_bound),
        cmocka_unit_test(what_a_result_leaves_out_is_not_taken_for_zero),
        cmocka_unit_test(the_probes_are_mentioned_where_they_matter),
        cmocka_unit_test(a_series_is_its_samples_or_its_plots),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
