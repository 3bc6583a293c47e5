/* The HTML page: its charts, and large results. */
#include "support/browser.h"
#include "support/shell.h"

#include <stdlib.h>

enum { MANY = 100000 };

static double page_number(const char *expression) {
    return strtod(browser_value("%s", expression), NULL);
}

/* Reads a pixel back as a value, from the first two labels of the chart's nth axis. */
static void define_axis_reader(void) {
    browser_value("window.valueAt = (nth, pixel, isLog) => {"
                  "  const axis = all('.axis')[nth], bend = isLog ? Math.log10 : value => value;"
                  "  const [p, q] = [...axis.querySelectorAll('path')]"
                  "      .map(line => line.getBBox()[nth ? 'y' : 'x']);"
                  "  const [a, b] = [...axis.querySelectorAll('text')]"
                  "      .map(label => bend(parseFloat(label.textContent)));"
                  "  const value = a + (pixel - p) / (q - p) * (b - a);"
                  "  return isLog ? 10 ** value : value;"
                  "}");
}

#define METRIC(name, value) "'" name "': {'value': " #value ", 'source': 'declared'}"

static void the_roofline_puts_each_region_in_its_place(void **state) {
    (void)state;
    // clang-format off
    browser_show("{'tallyho': 1, 'peak': {'source': 'measured',"
        "  'gflops': {'double': 40, 'single': 40},"
        "  'reads': {'memory': {'gb_per_second': 10, 'bytes': 4096}}}, 'regions': ["
        "{'name': 'team', 'calls': 1, 'roofline': {'cores': 4},"
        "  'metrics': {" METRIC("gflops", 12) "," METRIC("flops-per-byte", 0.5) "},"
        "  'sizes': [{'from': 8, 'to': 15, 'calls': 1,"
        "    'metrics': {" METRIC("gflops", 1) "," METRIC("flops-per-byte", 2) "}}]},"
        "{'name': 'byteless', 'calls': 1, 'metrics': {" METRIC("gflops", 7) "}},"
        "{'name': 'idle', 'calls': 1}]}");
    // clang-format on
    define_axis_reader();
    assert_page("all('.points circle').length", "2");
    assert_near(page_number("valueAt(0, named('circle', 'team').cx.baseVal.value, true)"), 0.5,
                0.01);
    assert_near(page_number("valueAt(1, named('circle', 'team').cy.baseVal.value, true)"), 3, 0.01);
    assert_near(page_number("valueAt(1, named('circle', 'byteless').cy.baseVal.value, true)"), 7,
                0.01);
    assert_page("named('circle', 'byteless').cx.baseVal.value > one('.lane').getBBox().x", "true");
    assert_contains(browser_value("texts('.remark')"), "have no rate of flops: idle");

    /* The slope meets the flat roof at the ridge, which is 40 over 10. */
    browser_value("window.slope = one('.roofs path').getBBox()");
    assert_near(page_number("valueAt(0, slope.x + slope.width, true)"), 4, 0.01);
    assert_near(page_number("valueAt(1, slope.y, true)"), 40, 0.01);

    browser_click("named('button', 'With each class')");
    assert_near(
        page_number("valueAt(0, named('circle', 'team, size 8-15').cx.baseVal.value, true)"), 2,
        0.01);
}

static void a_series_breaks_where_a_value_is_missing(void **state) {
    (void)state;
    browser_show("{'tallyho': 1, 'series': [{'name': 's', 'time_ns': [10, 20, 30, 40, 50],"
                 "'counts': {'cycles': {'source': 'hardware', 'values': [60, 80, null, 70, 50],"
                 "  'coverages': [1, 0.5, 0, 1, 1]},"
                 "'loads': {'source': 'unavailable', 'values': [null, null, null, null, null],"
                 "  'reason': 'not here'}}}]}");
    define_axis_reader();
    browser_value("window.line = one('.line').getBBox()");
    assert_page("all('.line').map(line => line.getAttribute('d').split('M').length - 1)", "2");
    assert_near(page_number("valueAt(1, line.y)"), 80, 0.01);
    assert_near(page_number("valueAt(1, line.y + line.height)"), 50, 0.01);
    assert_page("row('s', 'loads')", "loads|–|–|5|unavailable");
    assert_contains(browser_value("texts('.remark')"), "not here");

    browser_press("Tab");
    browser_press("Tab");
    browser_press("ArrowRight");
    assert_page("texts('figcaption b')", "(scaled from 50%) 80");
    browser_press("ArrowRight");
    assert_page("[texts('figcaption b'), all('.cursor circle').length]", "–,0");
    browser_press("+");
    assert_page("texts('output')", "Sample 2, at 30 ns; showing 1 to 3");
    browser_press("Escape");
    browser_drag("one('.plot')", 0.75, 0.99);
    assert_page("texts('output')", "Sample 4, at 50 ns; showing 3 to 4");
}

/* main 10; main > walk 20; main > walk > walk 30; main > sort 35; sort 5. */
static const char small_profile[] =
    "{'tallyho': 1, 'profile': {'event': 'cycles', 'period': 1000, 'samples': 100,"
    "'files': ['/src/a.c'], 'functions': ["
    "  {'name': 'walk', 'samples': 50, 'source': [{'file_index': 0, 'line': 6,"
    "    'text': ['walk() {', '  if (a < b) walk();', '}']}]},"
    "  {'name': 'sort', 'samples': 40}, {'name': 'main', 'samples': 10}],"
    "'lines': [{'function_index': 0, 'file_index': 0, 'line': 7, 'samples': 50},"
    "  {'function_index': 1, 'samples': 40}, {'function_index': 2, 'samples': 10}],"
    "'addresses': [{'address': '0x1', 'line_index': 0, 'samples': 50},"
    "  {'address': '0x2', 'line_index': 1, 'samples': 40},"
    "  {'address': '0x3', 'line_index': 2, 'samples': 10}],"
    "'stacks': {'caller_index': [null, 0, 1, 0, null], 'address_index': [2, 0, 0, 1, 1],"
    "  'samples': [10, 20, 30, 35, 5]}}}";

/* Each frame's name, its row, and where it starts and ends in percent. */
static const char frames[] =
    "all('.frame').map(frame => {"
    "  const box = frame.getBoundingClientRect(), whole = frame.parentNode.getBoundingClientRect();"
    "  const percent = x => Math.round(100 * (x - whole.left) / whole.width);"
    "  return `${frame.offsetTop / 20} ${frame.textContent} "
    "${percent(box.left)}-${percent(box.right)}`;"
    "}).sort()";

static void the_flame_graph_zooms_and_searches(void **state) {
    (void)state;
    static const char whole[] =
        "0 all 0-100,1 main 0-95,1 sort 95-100,2 sort 50-85,2 walk 0-50,3 walk 0-30";
    browser_show(small_profile);
    assert_page(frames, whole);
    browser_click("named('.frame', 'walk')");
    assert_page(frames, "0 all 0-100,1 main 0-100,2 walk 0-100,3 walk 0-60");
    assert_page("texts('.status')", "walk 50 samples, 50.0%; 20 its own");
    browser_press("Escape");
    assert_page(frames, whole);

    browser_press("ArrowDown");
    browser_press("ArrowDown");
    browser_press("ArrowRight");
    browser_press("Enter");
    assert_page(frames, "0 all 0-100,1 main 0-100,2 sort 0-100");
    browser_press("Escape");

    /* A sample with the name twice on its stack counts once. */
    browser_press("/");
    browser_type(" WAL");
    assert_page("texts('.matches')", "2 frames, in 50.0% of the samples");
    assert_page("texts('.frame.match')", "walk|walk");
    browser_type("(");
    assert_page("texts('.matches, .frame.match')", "No frame matches");
}

static void hot_lines_have_their_source(void **state) {
    (void)state;
    browser_show(small_profile);
    assert_page("row('Lines', 'a.c')", "a.c:7|50.0%|50|50,000|walk|if (a < b) walk();");
    assert_page("texts('.source > div > *')", "|6|walk() {|50.0%|7|  if (a < b) walk();||8|}");
    assert_page("column('Functions', 1)", "50.0%|40.0%|10.0%");
}

#define RUN(ns, faults)                                                                            \
    "{'counts': {'wall-time': {'value': " #ns ", 'source': 'clock', 'unit': 'ns'},"                \
    "'page-faults': {'value': " #faults ", 'source': 'kernel'}}}"

static void benchmarks_show_their_runs(void **state) {
    (void)state;
    // clang-format off
    browser_show("{'tallyho': 1, 'benchmarks': ["
        "{'label': 'a', 'runs': [" RUN(100, 7) "," RUN(140, 7) "," RUN(100, 7) "]},"
        "{'label': 'b', 'runs': [" RUN(300, null) "]}]}");
    // clang-format on
    define_axis_reader();
    assert_page("column('Statistics', 1)", "100 ns|7|300 ns|–");
    assert_page("row('Statistics', 'wall-time').replace(/[▁-█]+/, 'bars')",
                "wall-time|100 ns|0.0%|100 ns|bars|140 ns|3|clock||baseline");
    assert_page("row('Benchmarks', '2')", "2: b|300 ns||3.000|too few runs");
    assert_page("texts('.bin')", "runs: 2|runs: 1|runs: 1");
    assert_near(page_number("valueAt(0, all('.bin')[1].getBBox().x)"), 140, 0.02);
    assert_near(page_number("valueAt(0, all('.median')[1].getBBox().x)"), 300, 0.001);

    browser_press("Tab");
    browser_press("ArrowDown");
    assert_page("texts('.distribution > text')", "1: a|2: b|unavailable");
    assert_page("[texts('.bin'), all('.median').length]", "runs: 3,1");
}

static void put_list(FILE *stream, const char *key, int (*value)(int index)) {
    fprintf(stream, "'%s': [", key);
    for (int i = 0; i < MANY; i++)
        fprintf(stream, value(i) < 0 ? "%snull" : "%s%d", i ? "," : "", value(i));
    fputs("]", stream);
}

/* A tree in which each node calls the functions 0 to 9, but the last node is function 10. */
static int caller_of(int node) {
    return node / 10 - 1;
}

static int function_of(int node) {
    return node == MANY - 1 ? 10 : node % 10;
}

static int one_each(int node) {
    (void)node;
    return 1;
}

static int time_of(int sample) {
    return sample;
}

static int spike_of(int sample) {
    return sample == 54321 ? 900 : 100;
}

static void put_rows(FILE *stream, const char *key, const char *field) {
    fprintf(stream, "'%s': [", key);
    for (int i = 0; i <= 10; i++)
        fprintf(stream, "%s{'name': 'f%d', 'address': '0x%d', '%s': %d, 'samples': %d}",
                i ? "," : "", i, i, field, i, i == 10 ? 1 : MANY / 10 - (i == 9));
    fputs("],", stream);
}

static void show_large_result(void) {
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    fprintf(stream, "{'tallyho': 1, 'profile': {'event': 'e', 'period': 1, 'samples': %d,", MANY);
    put_rows(stream, "functions", "line");
    put_rows(stream, "lines", "function_index");
    put_rows(stream, "addresses", "line_index");
    fputs("'stacks': {", stream);
    put_list(stream, "caller_index", caller_of);
    fputs(",", stream);
    put_list(stream, "address_index", function_of);
    fputs(",", stream);
    put_list(stream, "samples", one_each);
    fputs("}}, 'series': [{'name': 's', ", stream);
    put_list(stream, "time_ns", time_of);
    fputs(", 'counts': {'e': {'source': 'kernel', ", stream);
    put_list(stream, "values", spike_of);
    fputs("}}}], 'regions': [{'name': 'r0', 'calls': 0}", stream);
    for (int i = 1; i < MANY / 5; i++)
        fprintf(stream, ", {'name': 'r%d', 'parent': 'r%d', 'calls': %d}", i, i - 1, i);
    fputs("]}", stream);
    fclose(stream);
    write_result("large.json", text);
    free(text);
    shell_expecting(0, "timeout 100 tallyho report --format html -o page.html large.json");
    browser_open("page.html");
}

static void a_large_result_draws_little_and_loses_nothing(void **state) {
    (void)state;
    show_large_result();
    assert_between(page_number("all('*').length"), 100, 5000);
    assert_between(page_number("one('.line').getAttribute('d').length"), 1000, 50000);
    define_axis_reader();
    assert_near(page_number("valueAt(1, one('.line').getBBox().y)"), 900, 0.01);

    browser_click("one('[aria-label=\"Search frames\"]')");
    browser_type("f10");
    assert_page("[texts('.matches'), all('.filler.match').length]",
                "1 frame, in <0.1% of the samples,1");
    browser_press("Enter");
    assert_page("texts('.frame')", "all|f8|f8|f8|f8|f10"); /* nodes 8, 98, 998, 9998, 99999 */

    browser_click("one('[aria-label=Regions] input')");
    browser_type("r19999");
    assert_page("column('Time', 1)", "19,999");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_roofline_puts_each_region_in_its_place),
        cmocka_unit_test(a_series_breaks_where_a_value_is_missing),
        cmocka_unit_test(the_flame_graph_zooms_and_searches),
        cmocka_unit_test(hot_lines_have_their_source),
        cmocka_unit_test(benchmarks_show_their_runs),
        cmocka_unit_test(a_large_result_draws_little_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_browser);
}
