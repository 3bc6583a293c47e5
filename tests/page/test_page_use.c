/* The HTML page as people use it, in Chromium and then some of it in Firefox. */
#include "support/browser.h"
#include "support/written_exact.h"

#include <stdlib.h>

#define TALLYHO "timeout 60 tallyho "
#define COUNT(event, value, source, more)                                                          \
    "'" event "': {'value': " #value ", 'source': '" source "'" more "}"
#define TIME(ns) COUNT("wall-time", ns, "clock", ", 'unit': 'ns'")
#define FOCUS "document.activeElement"

/* The headings of a table's columns that are wholly within the window. */
static const char *columns_in_view(const char *table) {
    return browser_value("all('[aria-label=\"%s\"] > thead th')"
                         ".filter(th => th.getBoundingClientRect().right <= "
                         "th.closest('.scroller').getBoundingClientRect().right + 1)"
                         ".map(th => th.firstChild.firstChild.textContent).join('|')",
                         table);
}

static void assert_headings_differ(void) {
    assert_page("all('thead tr').map(row => [...row.cells].map(th => "
                "th.firstChild?.firstChild.textContent))"
                ".filter(all => new Set(all).size < all.length)",
                "");
}

/* 60 regions, of which the last rises by 2% and a new one costs as much. The times are noise. */
static void write_regions(const char *path, bool is_new) {
    char text[16384], *end = text;
    end += sprintf(
        end,
        "{'tallyho': 1, 'counts': {'page-faults': {'value': %d, 'source': 'kernel'}}, 'regions': [",
        is_new ? 150 : 100);
    for (int i = 0; i < 60 + is_new; i++)
        end += sprintf(
            end,
            "%s{'name': 'a region with a long name %d', 'calls': 1, 'counts': {'instructions': "
            "{'value': %d, 'source': 'translated'}}}",
            i ? "," : "", i,
            i == 60             ? 9000000
            : is_new && i == 59 ? 1020000
                                : 1000000);
    stpcpy(end, "]}");
    write_result(path, text);
}

static void a_diff_opens_with_its_outcome_and_the_largest_changes(void **state) {
    (void)state;
    write_regions("old.json", false);
    write_regions("new.json", true);
    shell_expecting(
        1, TALLYHO
        "diff -f html -o page.html --fail-over 'instructions@region:*=1' old.json new.json");
    browser_open("page.html");
    assert_contains(browser_value("one('main p').textContent"), "Failed 1 of 1 gate.");
    assert_page("column('Largest changes', 0).replaceAll('region a region with a long name ', '')",
                "59|60|total");
    assert_page("column('Largest changes', 2)", "+20,000|+9,000,000|+50");
    assert_page("texts('[aria-label=\"Largest changes\"] span.worse:not(.bar)')",
                "+20,000|+2.00%|+9,000,000|only in new");
    assert_contains(browser_value("row('Largest changes', 'total')"), "may be noise");
    assert_contains(browser_value("texts('.remark')"), "tallyho stat -r 5");

    assert_contains(browser_value("column('Changes: Regions and series', 0)"), "name 59");
    browser_click("named('[aria-label=\"Changes: Regions and series\"] button', 'change')");
    assert_contains(browser_value("column('Changes: Regions and series', 0).split('|')[0]"),
                    "name 60");
    assert_headings_differ();
    browser_set_window(380, "light");
    assert_contains(columns_in_view("Largest changes"), "part|change|verdict");
    assert_page("document.documentElement.scrollWidth <= 380", "true");
}

#define RUN(ns, faults)                                                                            \
    "{'counts': {" TIME(ns) "," COUNT("page-faults", faults, "kernel",                             \
                                      "") "}, 'regions': ["                                        \
                                          "{'name': 'r', 'calls': 1, 'counts': {" TIME(            \
                                              5) "," COUNT("page-faults", 1, "kernel", "") "}}]}"

static void benchmarks_fit_a_phone_and_keep_the_chosen_event(void **state) {
    (void)state;
    browser_show("{'tallyho': 1, 'benchmarks': ["
                 "{'command': ['./a-long-command', '--with', 'many', 'words'], 'runs': [" RUN(
                     100, 7) "]},"
                             "{'label': 'b', 'runs': [" RUN(300, 9) "]}]}");
    assert_contains(browser_value("texts('.remark')"), "a verdict takes 5 runs a side");
    browser_press("Tab");
    browser_press("ArrowDown");
    browser_press("Tab");
    browser_press("ArrowDown");
    browser_reload();
    assert_page("all('select').map(menu => menu.value)", "page-faults,region r");
    browser_set_window(380, "light");
    assert_contains(columns_in_view("Benchmarks"), "benchmark|ratio|verdict");
    assert_contains(columns_in_view("Statistics"), "event|ratio|verdict");
}

static void a_row_says_why_it_lacks_a_rate_or_a_verdict(void **state) {
    (void)state;
    // clang-format off
    browser_show("{'tallyho': 1, 'peak': {'source': 'measured', 'gflops': {'double': 40, 'single': 80}}, 'regions': ["
        "{'name': 'dgesdd', 'calls': 1, 'share': 0.74, 'inclusive_share': 0.74, 'sizes': [],"
        "  'counts': {" TIME(74) "}, 'exclusive': {" TIME(74) "}},"
        "{'name': 'loop', 'calls': 1, 'roofline': {'precision': 'double'}, 'counts': {" TIME(26) ","
           COUNT("flops", 100, "hardware", ", 'coverage': 0.5") ","
           COUNT("load-bytes", 400, "translated", "") "}, 'exclusive': {"
           COUNT("flops", 100, "hardware", "") "}, 'metrics': {"
           COUNT("gflops", 4, "hardware", ", 'coverage': 0.5") ","
           COUNT("percent-of-peak", 10, "hardware", ", 'unit': '%', 'coverage': 0.5") "}}]}");
    // clang-format on
    const char *remarks = browser_value("texts('[aria-label=Roofline] tr .remark')");
    assert_contains(remarks, "only timed; tallyho blas -e flops counts them.|No verdict: counted");
    assert_contains(browser_value("row('Roofline', 'loop')"), "|(scaled from 50%) 4|0.250|");
    assert_page("[all('.lane').length, texts('circle')]",
                "0,loop: 4 GFLOP/s, 0.250 flops per counted byte, hardware, scaled from 50%");
    assert_headings_differ();
}

#define NESTED(name, parent, ns)                                                                   \
    "{'name': '" name "', " parent "'calls': 1, 'counts': {" TIME(                                 \
        ns) "},"                                                                                   \
            "'call_histogram': {'edges_ns': [1, 2, 4], 'calls': [1, 0]}}"

static void regions_have_a_flat_view_that_outlasts_a_reload(void **state) {
    (void)state;
    browser_show("{'tallyho': 1, 'regions': [" NESTED("a", "", 9) "," NESTED(
        "a1", "'parent': 'a', ", 2) "," NESTED("b", "", 5) "]}");
    browser_click("named('button', 'Flat')");
    browser_click("named('th button', 'inclusive')");
    assert_page("column('Time', 0)", "a|b|a1");
    browser_click("named('button', 'Calls by time')");
    browser_reload();
    assert_page("row('Calls by time', 'b')", "b|1 ns|█▁|4 ns");
    browser_click("named('button', 'Time')");
    assert_page("column('Time', 0)", "a|b|a1");
}

static void ranks_are_in_the_order_of_time_lost(void **state) {
    (void)state;
    for (int rank = 0; rank < 45; rank++) {
        char path[32], text[512];
        snprintf(path, sizeof path, "rank.%d.json", rank);
        snprintf(text, sizeof text,
                 "{'tallyho': 1, 'job': {'rank': %d, 'size': 45, 'launcher': 'slurm'}, "
                 "'exit_status': %d,"
                 "'counts': {'wall-time': {'value': %d, 'source': 'clock', 'unit': 'ns'}}}",
                 rank, rank == 1, 100 + rank);
        write_result(path, text);
    }
    shell_expecting(0, TALLYHO "report -f html -o page.html rank.*.json");
    browser_open("page.html");
    assert_page("column('Each rank', 0).split('|').filter((_, at) => at < 2 || at > 18)",
                "44,43,25,1");
    assert_page("row('Each rank', '44')", "44|22 ns|144 ns|");

    /* The button goes, and the focus is on the first of the new rows. */
    browser_click("named('button', 'Show more')");
    assert_page(FOCUS ".cells[0].textContent", "24");
    browser_click("one('input')");
    browser_type("zz");
    assert_page("texts('.none:not(:empty)')", "No row matches “zz”.");
}

#define LONG_NAME                                                                                  \
    "ns::walk<std::vector<std::basic_string<char, std::char_traits<char> > > >(int, char**)"

/* main 10; main > walk 20; main > walk > walk 30; main > sort 35; main > sort > walk 5. */
static const char precise_profile[] =
    "{'tallyho': 1, 'profile': {'event': 'cycles', 'source': 'hardware', 'period': 1000,"
    "'attribution': 'precise', 'method': 'PEBS', 'samples': 1000, 'plain_samples': 100,"
    "'files': ['/src/a.c'], 'functions': ["
    "  {'name': '" LONG_NAME "', 'samples': 550, 'plain_samples': 40, 'address': '0x1',"
    "    'assembly': [{'offset': 0, 'text': 'add rax, 1'}]},"
    "  {'name': 'sort', 'samples': 350, 'plain_samples': 60}, {'name': 'main', 'samples': 100}],"
    "'lines': [{'function_index': 0, 'file_index': 0, 'line': 7, 'samples': 550},"
    "  {'function_index': 1, 'samples': 349}, {'function_index': 2, 'samples': 100},"
    "  {'function_index': 1, 'samples': 1, 'inlined': 'swap', 'caller_index': 1}],"
    "'addresses': [{'address': '0x1', 'line_index': 0, 'samples': 550},"
    "  {'address': '0x2', 'line_index': 1, 'samples': 349},"
    "  {'address': '0x3', 'line_index': 2, 'samples': 100}],"
    "'stacks': {'caller_index': [null, 0, 1, 0, 3], 'address_index': [2, 0, 0, 1, 0],"
    "  'samples': [100, 200, 300, 349, 50]}}}";

static void a_function_leads_to_its_callers_code_and_frames(void **state) {
    (void)state;
    browser_show(precise_profile);
    assert_contains(browser_value("texts('.facts')"), "precise: PEBS");
    assert_page("column('Functions', 0)", "ns::walk<...>(int, char**)|sort|main");
    assert_page("one('.opener [title]').title", LONG_NAME);
    assert_contains(browser_value("row('Functions', 'sort')"), "|35.0%|350|60.0%|60|");
    browser_click("named('.opener', 'ns::walk')");
    assert_page("column('Callers', 0) + column('Callers', 2)",
                "main|ns::walk<...>(int, char**)|sort500|300|50");
    browser_click("named('button', 'Assembly')");
    assert_page("texts('.panel .source .code > *')", "55.0%|0x1|a.c:7|add rax, 1");

    browser_click("named('button', 'Show in the flame')");
    assert_page("[" FOCUS ".className, texts('.matches')]",
                "flame,3 frames, in 55.0% of the samples");
    browser_press("Enter");
    browser_reload();
    assert_page("[all('.frame').length, all('.panel .source').length]", "4,1");
    browser_click("named('button', 'Reset zoom')");
    assert_page(FOCUS ".textContent", "Reset zoom");

    /* A new search takes the place of the old, and Esc in it resets the zoom. */
    browser_click("named('.frame', 'sort')");
    browser_press("/");
    browser_type("main");
    assert_page(FOCUS ".value", "main");
    browser_press("Escape");
    assert_page("[all('.frame.caller').length, " FOCUS ".value]", "0,main");

    browser_click("named('.opener', 'sort')");
    assert_contains(browser_value("column('Functions', 0)"), "sort|swap (inlined)|main");
    assert_headings_differ();
}

/* Backwards through a wide table in a narrow window, and then up under the bar of sections. */
static void the_focus_is_never_covered(void **state) {
    (void)state;
    static const char is_in_view[] =
        "(box => " FOCUS ".contains(document.elementFromPoint(box.left + 2, box.top + 2)))"
        "(" FOCUS ".getBoundingClientRect())";
    browser_show(precise_profile);
    browser_set_window(380, "light");
    browser_value("all('[aria-label=Functions] thead button').at(-1).focus()");
    for (int i = 0; i < 6; i++) {
        browser_press("Shift+Tab");
        assert_page(is_in_view, "true");
    }
    browser_value("document.body.style.paddingBottom = '2000px'");
    browser_value("one('.opener').focus()");
    browser_value("scrollBy(0, one('[aria-label=Functions] thead').getBoundingClientRect().top)");
    browser_press("Shift+Tab");
    assert_page(is_in_view, "true");
}

static void an_exact_profile_has_its_calls_and_its_changes(void **state) {
    (void)state;
    WRITE_EXACT("old.json", "a.c", {"main", 9, 5, .callee = "f"},
                {"f", 4, 30, "g();", .callee = "g"}, {"g", 1, 65});
    WRITE_EXACT("new.json", "a.c", {"main", 9, 5, .callee = "f"},
                {"f", 5, 45, "g();", .callee = "g"}, {"g", 1, 50});
    shell_expecting(0, TALLYHO
                    "diff -f html -o page.html --fail-over instructions=1 old.json new.json");
    browser_open("page.html");
    assert_page("texts('.banner b')", "Passed");
    assert_page("row('Lines that changed', 'a.c:5')", "a.c:5|+15|+50.00%|30|45|4|f|g();");
    browser_click("named('button', 'New')");
    browser_click("named('.opener', 'f')");
    assert_page("row('Callers', 'main')", "main|95.0%|1|95");
    browser_click("named('.panel .opener', 'main')");
    assert_page("[texts('.panel h4'), row('Callees', 'f')]", "main,f|95.0%|1|95");
    assert_headings_differ();
}

static void causes_are_bars_by_function_and_beside_the_source(void **state) {
    (void)state;
    // clang-format off
#define TEN ",'','','','','','','','','',''"
#define CYCLES(measured, modelled, work, branch) "'counts': {" COUNT("cycles", measured, "estimated", "") "," \
    COUNT("cycles-modelled", modelled, "modelled", "") "," COUNT("cycles-work", work, "modelled", "") "," \
    COUNT("cycles-branch", branch, "modelled", "") "}"
    browser_show("{'tallyho': 1, " CYCLES(2000, 1250, 500, 750) ", 'why': {'cycles_per_sample': 1,"
        "'findings': [{'kind': 'branch', 'share': 0.5, 'text': 'a.c:2 <b>guesses</b>', 'remedy': 'Sort.',"
        "'evidence': '`jnz 0x8` runs in `odd`.'}]},"
        "'profile': {'event': 'cycles-modelled', 'events': ['cycles-modelled'], 'period': 1, 'samples': 1250,"
        "'files': ['a.c'], 'functions': ["
        "{'name': 'pick', 'samples': 1000, " CYCLES(1000, 1000, 250, 750) ","
        " 'source': [{'file_index': 0, 'line': 1, 'text': ['int pick() {', 'if (x)'" TEN TEN TEN TEN "]}]},"
        "{'name': 'odd', 'samples': 250, " CYCLES(1000, 250, 250, 0) "}], 'lines': ["
        "{'function_index': 0, 'file_index': 0, 'line': 2, 'samples': 1000, " CYCLES(1000, 1000, 250, 750) "}]}}");
    // clang-format on
    assert_page("texts('[aria-label=Why] h3')", "a.c:2 <b>guesses</b>");
    assert_page("all('summary .stack').map(bar => bar.getAttribute('aria-label')).join('|')",
                "branch 75.0%, work 25.0%|unexplained 75.0%, work 25.0%");
    assert_page("one('.source [role=img]').parentElement.querySelector('code').textContent",
                "if (x)");
    assert_contains(browser_value("texts('[aria-label=Why] .remark')"), "jnz 0x8 runs in `odd`.");
    assert_page("all('.source .code').length", "5");
    browser_click("named('button', 'Show 37 lines')");
    assert_page("all('.source .code').length", "42");
    browser_click("named('summary', 'odd')");
    browser_reload();
    assert_page("all('details[open]').length", "2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_diff_opens_with_its_outcome_and_the_largest_changes),
        cmocka_unit_test(benchmarks_fit_a_phone_and_keep_the_chosen_event),
        cmocka_unit_test(a_row_says_why_it_lacks_a_rate_or_a_verdict),
        cmocka_unit_test(regions_have_a_flat_view_that_outlasts_a_reload),
        cmocka_unit_test(ranks_are_in_the_order_of_time_lost),
        cmocka_unit_test(a_function_leads_to_its_callers_code_and_frames),
        cmocka_unit_test(the_focus_is_never_covered),
        cmocka_unit_test(an_exact_profile_has_its_calls_and_its_changes),
        cmocka_unit_test(causes_are_bars_by_function_and_beside_the_source),
    };
    /* These have the layout, the focus, and scaled and precise counts. */
    const struct CMUnitTest some[] = {
        cmocka_unit_test(a_diff_opens_with_its_outcome_and_the_largest_changes),
        cmocka_unit_test(a_row_says_why_it_lacks_a_rate_or_a_verdict),
        cmocka_unit_test(a_function_leads_to_its_callers_code_and_frames),
    };
    return cmocka_run_group_tests_name("Chromium", tests, enter_plain_scratch, leave_browser) +
           cmocka_run_group_tests_name("Firefox", some, enter_firefox, leave_browser);
}
