/* The small plots of series and of the times of a region's calls. */
#include "base/common.h"
#include "support/shell.h"
#include "support/testing.h"

#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

enum { MISSING = -1 };

static const char *report_of(const int *values, size_t count, const char *format) {
    json_t *times = json_array(), *column = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(times, json_integer((json_int_t)i + 1));
        json_array_append_new(column, values[i] == MISSING ? json_null() : json_integer(values[i]));
    }
    json_auto_t *result =
        json_pack("{s:i, s:[{s:s, s:o, s:{s:{s:s, s:o}}}]}", "tallyho", 1, "series", "name", "s",
                  "time_ns", times, "counts", "loads", "source", "hardware", "values", column);
    assert_int_equal(json_dump_file(result, "s.json", 0), 0);
    return squeezed(
        shell_expecting(0, "LC_ALL=C.UTF-8 timeout 60 tallyho report -v -f %s s.json", format).out);
}

static void bars_rise_with_the_values(void **state) {
    (void)state;
    const int values[] = {0, 10, 20, 30, 40, 50, 60, 70};
    assert_contains(report_of(values, 8, "table"), "\n loads 0 _.:-=+*# 70 hardware\n");
    assert_contains(report_of(values, 8, "markdown"), "| loads | 0 | ▁▂▃▄▅▆▇█ | 70 | hardware |");
    assert_contains(report_of((int[]){1000, 1001}, 2, "table"), " 1,000 .# 1,001 ");
    assert_contains(report_of((int[]){5, 5, 5}, 3, "table"), " 5 === 5 ");
    assert_contains(report_of((int[]){0, 0}, 2, "table"), " 0 __ 0 ");
}

static void a_missing_sample_is_no_zero(void **state) {
    (void)state;
    assert_contains(report_of((int[]){7, MISSING, 0}, 3, "table"), " loads 0 #?_ 7 1 hardware\n");
    assert_contains(report_of((int[]){MISSING, MISSING}, 2, "table"), " loads - ?? - 2 hardware\n");
}

static void one_spike_or_dip_in_thousands_shows(void **state) {
    (void)state;
    int values[4000];
    for (size_t i = 0; i < LENGTH(values); i++)
        values[i] = i >= 500 && i < 650 ? MISSING : 50;
    values[0] = values[3999] = 90;
    values[1234] = 10;
    assert_contains(report_of(values, LENGTH(values), "table"),
                    " loads 10 #====?======.==========================# 90 150 hardware\n");
}

static void only_a_utf8_terminal_gets_blocks(void **state) {
    (void)state;
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!unicode)
        skip_because("the C.UTF-8 locale is not installed");
    freelocale(unicode);
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0)
        skip_because("there are no pseudo-terminals");
    assert_int_equal(unlockpt(terminal), 0);
    int screen = open(ptsname(terminal), O_RDWR | O_NOCTTY);
    report_of((int[]){0, 1, 7}, 3, "table");
    static const char *const cases[][2] = {{"C.UTF-8", " ▁▂█ "}, {"C", " _.# "}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        shell_expecting(0, "(LC_ALL=%s timeout 60 tallyho report -v s.json; echo END) > %s",
                        cases[i][0], ptsname(terminal));
        char text[4096] = "";
        for (size_t used = 0; !strstr(text, "END"); used = strlen(text))
            assert_true(read(terminal, text + used, sizeof text - 1 - used) > 0);
        assert_contains(text, cases[i][1]);
    }
    close(screen);
    close(terminal);
}

/* The command ends once the first interval is out, so there are at least two. */
static void intervals_end_with_plots(void **state) {
    (void)state;
    const char *text =
        squeezed(shell_expecting(0, "timeout 100 tallyho stat -I 1ms -e page-faults sh -c '" AWAIT(
                                        "grep -q \" s \" lines") "' 2> lines; cat lines")
                     .out);
    const char *plots = strstr(text, "\n interval min ");
    assert_non_null(plots);
    const char *row = strstr(plots, "\n page-faults ");
    assert_true(row && row < strstr(plots, "tallyho: sh"));
}

/* The timeline has each call's own time. One within a nanosecond of an edge may be on either side.
 */
static void a_regions_histogram_has_each_call_in_its_bin(void **state) {
    (void)state;
    const char *table = shell_expecting(0, "TALLYHO_PEAK=off timeout 60 tallyho stat -v --trace on "
                                           "-o r.json function_table 5")
                            .err;
    assert_contains(table, "calls by time");
    json_t *result = load_result("r.json"), *thread = at(result, "timeline/processes/0/threads/0");
    json_t *histogram = at(result, "regions/dot/call_histogram");
    size_t bins = json_array_size(at(histogram, "calls"));
    assert_between(bins, 1, 20);
    assert_true(json_equal(at(histogram, "edges_ns/0"), at(result, "regions/dot/call_ns/min")));
    assert_true(number_atf(histogram, "edges_ns/%zu", bins) ==
                number_at(result, "regions/dot/call_ns/max"));
    double so_far = 0;
    for (size_t bin = 0; bin < bins; bin++) {
        double edge = number_atf(histogram, "edges_ns/%zu", bin + 1), surely = 0, perhaps = 0;
        for (size_t i = 0; i < json_array_size(at(thread, "label_index")); i++) {
            json_t *label = json_array_get(at(result, "timeline/labels"),
                                           (size_t)number_atf(thread, "label_index/%zu", i));
            bool is_dot = strcmp(text_at(label, "name"), "dot") == 0;
            surely += is_dot && number_atf(thread, "duration_ns/%zu", i) < edge - 1;
            perhaps += is_dot && number_atf(thread, "duration_ns/%zu", i) <= edge + 1;
        }
        so_far += number_atf(histogram, "calls/%zu", bin);
        assert_between(so_far, surely, perhaps);
    }
    assert_true(so_far == number_at(result, "regions/dot/calls"));
    assert_null(at(result, "regions/solve/call_histogram"));
}

static void a_histogram_shows_its_rarest_bin(void **state) {
    (void)state;
    static const char text[] =
        "{\"tallyho\": 1, \"regions\": [{\"name\": \"a\", \"calls\": 1000001, \"call_histogram\": "
        "{\"edges_ns\": [10, 100, 1000, 10000], \"calls\": [1000000, 0, 1]}}]}";
    write_file("h.json", text, strlen(text));
    assert_contains(squeezed(shell_expecting(0, "timeout 60 tallyho report -v h.json").out),
                    "\n a 10 ns #_. 10.00 us\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bars_rise_with_the_values),
        cmocka_unit_test(a_missing_sample_is_no_zero),
        cmocka_unit_test(one_spike_or_dip_in_thousands_shows),
        cmocka_unit_test(only_a_utf8_terminal_gets_blocks),
        cmocka_unit_test(intervals_end_with_plots),
        cmocka_unit_test(a_regions_histogram_has_each_call_in_its_bin),
        cmocka_unit_test(a_histogram_shows_its_rarest_bin),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
