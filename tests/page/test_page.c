/* The HTML page: its tables, its text and its policy. */
#include "support/browser.h"
#include "support/sample_result.h"
#include "support/shell.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define TALLYHO "timeout 60 tallyho "
#define TIME(ns) "{'wall-time': {'value': " #ns ", 'source': 'clock', 'unit': 'ns'}}"

static void open_sample(void) {
    write_file("sample.json", sample_result, strlen(sample_result));
    shell_expecting(0, TALLYHO "report --format html -o page.html sample.json");
    browser_open("page.html");
}

static void counts_keep_their_digits_sources_and_reasons(void **state) {
    (void)state;
    open_sample();
    assert_page("texts('.tile dt')", "instructions|cycles|loads|wall-time|max-rss|ipc");
    assert_page("texts('.tile .value')", "9,007,199,254,740,993|1,200|–|12.35 ms|3.000 MiB|1.500");
    assert_page("texts('.tile .badge')",
                "hardware|hardware|scaled from 99%|unavailable|clock|kernel|hardware");
    assert_page("texts('[aria-label=Counts] .remark')", "no, {sorry}");
    assert_page("all('[aria-label=Counts] .note').map(mark => mark.dataset.note)", "1,1");
    assert_page("named('.tile', 'loads').querySelector('.note').title", "no, {sorry}");
    assert_page("all('.tile .value [title]').map(value => value.title).join('|')",
                "9,007,199,254,740,993|1,200|12,345,678 ns|3,145,728 bytes|1.500");
    assert_page("texts('.warning:not(section *)')", "The command failed: exit status 3|take care");
    assert_page("document.title", "tallyho: ./solver 'it'\\''s' (exit status 3)");

    browser_show("{'tallyho': 1, 'counts': {"
                 "'cpu-time': {'value': 5, 'source': 'kernel', 'under_translation': true},"
                 "'ticks': {'value': 1.8446744073709552e19, 'source': 'clock'}}}");
    assert_page("texts('.tile dd')", "5|kernel*|18,446,744,073,709,551,616|clock");
    assert_contains(browser_value("texts('.remark')"), "* under translation");

    browser_show(
        "{'tallyho': 1, 'counts': {"
        "'loads': {'value': null, 'source': 'unavailable', 'reason': 'no', 'partial': 7}}}");
    assert_page("row('Partial counts', 'partial')", "partial loads|7|only what was translated");
    assert_page("texts('.remark')", "no");
}

static void regions_sort_within_their_parents(void **state) {
    (void)state;
    // clang-format off
    browser_show("{'tallyho': 1, 'regions': ["
        "{'name': 'b', 'calls': 9007199254740992, 'counts': " TIME(9) "},"
        "{'name': 'c', 'calls': 1, 'counts': " TIME(null) "},"
        "{'name': 'a', 'calls': 9007199254740993, 'counts': " TIME(0) "},"
        "{'name': 'b1', 'parent': 'b', 'calls': 2, 'counts': " TIME(5) "},"
        "{'name': 'b2', 'parent': 'b', 'calls': 10, 'counts': " TIME(3) ", 'threads': ["
        "  {'tid': 7, 'name': 'one', 'calls': 4}, {'tid': 8, 'name': 'two', 'calls': 6}]}]}");
    // clang-format on
    assert_page("column('Time', 0)", "b|b1|b2|c|a");
    browser_click("named('th button', 'calls')");
    assert_page("column('Time', 0)", "a|b|b2|b1|c");
    assert_page("texts('[aria-sort=descending]')", "calls");

    /* By keyboard. What is missing comes last, also after 0. */
    browser_press("Tab");
    browser_press("Enter");
    assert_page("column('Time', 3)", "9 ns|5 ns|3 ns|0 ns|–");
    browser_press("Enter");
    assert_page("column('Time', 3)", "0 ns|9 ns|3 ns|5 ns|–");

    browser_click("named('.opener', 'b2')");
    assert_page("column('Time', 0)", "a|b|b2|thread 7 one|thread 8 two|b1|c");
    assert_page("row('Time', 'thread 8')", "thread 8 two||6|");
    browser_click("one('button.fold')");
    assert_page("column('Time', 0)", "a|b|c");
    browser_press("Enter");
    assert_page("column('Time', 0)", "a|b|b2|thread 7 one|thread 8 two|b1|c");
}

static void a_figure_says_how_it_differs_from_its_column(void **state) {
    (void)state;
    // clang-format off
    browser_show("{'tallyho': 1, 'regions': ["
        "{'name': 'a', 'calls': 1, 'counts': {'loads': {'value': 1, 'source': 'hardware'}}},"
        "{'name': 'b', 'calls': 1, 'counts': {'loads': {'value': 2, 'source': 'hardware',"
        "  'coverage': 0.5}}},"
        "{'name': 'c', 'calls': 1, 'open': 1, 'counts': {'loads': {'value': 3, 'source': 'kernel',"
        "  'under_translation': true}}},"
        "{'name': 'd', 'calls': 1}], 'regions_total': {'calls': 4}}");
    // clang-format on
    assert_page("texts('tfoot tr')", "total4");
    browser_click("named('button', 'Inclusive')");
    assert_page("texts('thead small')", "hardware");
    assert_page("column('Inclusive counts', 1)", "1|(scaled from 50%) 2|(kernel*) 3");
    assert_contains(browser_value("named('tbody th', 'c').querySelector('.note').title"),
                    "had not ended");
    assert_contains(browser_value("texts('.remark')"), "* under translation");
}

static void a_real_run_shows_what_it_saved(void **state) {
    (void)state;
    shell_expecting(0, TALLYHO "stat -o run.json function_table && " TALLYHO
                               "report --format html run.json >page.html");
    browser_open("page.html");
    json_t *regions = at(load_result("run.json"), "regions"), *region;
    size_t i;
    assert_true(json_array_size(regions) > 1);
    json_array_foreach (regions, i, region)
        assert_near(strtod(browser_value("row('Time', '%s').split('|')[1].replaceAll(',', '')",
                                         text_at(region, "name")),
                           NULL),
                    number_at(region, "calls"), 0);
    assert_int_equal(strtol(browser_value("all('.points circle').length"), NULL, 10),
                     json_array_size(regions));
}

#define ODD "</script><!--<script><img src=x onerror=alert(1)>&amp;{{contents}}"
#define ODD_IN ODD "\\'\\u202e\\n"
#define ODD_OUT ODD "\"\\xe2\\x80\\xae\\n"

static void names_stay_text(void **state) {
    (void)state;
    browser_show("{'tallyho': 1, 'warnings': ['" ODD_IN "'],"
                 "'counts': {'" ODD_IN "': {'value': 1, 'source': 'clock', 'note': '" ODD_IN "'}},"
                 "'regions': [{'name': '" ODD_IN "', 'calls': 1, 'counts': {"
                 "  '__proto__': {'value': 2, 'source': 'kernel'},"
                 "  'constructor': {'value': 3, 'source': 'kernel'}}}, {'name': 'b', 'calls': 1}],"
                 "'series': [{'name': '" ODD_IN "', 'time_ns': []}],"
                 "'profile': {'event': 'e', 'period': 1, 'samples': 1,"
                 "  'functions': [{'name': '" ODD_IN "', 'samples': 1}]}}");
    static const char *const places[] = {
        ".warning", ".tile dt",           "[aria-label=Counts] .remark",    "tbody th",
        "h3",       "[data-frame=\"1\"]", "[aria-label=Functions] tbody th"};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++)
        assert_string_equal(browser_value("(node => node.querySelector('.opener [title]')?.title "
                                          "?? node.textContent)(one('%s'))",
                                          places[i]),
                            ODD_OUT);
    assert_page("[document.scripts.length, document.images.length]", "2,0");
    browser_click("named('button', 'Inclusive')");
    assert_page("column('Inclusive counts', 1) + ' ' + column('Inclusive counts', 2)", "2 3");

    shell_expecting(0, "name=$(printf 'a\\377<b>'); " TALLYHO
                       "stat -o \"$name\" true \"$name\" && " TALLYHO
                       "report --format html -o page.html \"$name\"");
    browser_open("page.html");
    assert_contains(browser_value("texts('h1')"), "a\\xff<b>");
    assert_page("one('.facts dd').textContent", "a\\xff<b>");
}

static void the_policy_forbids_the_network_and_other_scripts(void **state) {
    (void)state;
    open_sample();
    assert_page("performance.getEntriesByType('resource').length", "0");

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(server, (struct sockaddr *)&address, length), 0);
    assert_int_equal(listen(server, 4), 0);
    assert_int_equal(getsockname(server, (struct sockaddr *)&address, &length), 0);
    browser_value("window.url = 'http://127.0.0.1:%d/'", ntohs(address.sin_port));
    assert_true(browser_was_refused("fetch(url)"));
    assert_true(browser_was_refused("new Image().src = url"));
    assert_true(browser_was_refused("document.body.innerHTML = '<b>'"));
    assert_true(accept4(server, NULL, NULL, SOCK_CLOEXEC) < 0 && errno == EAGAIN);
    close(server);
}

static void it_follows_the_window(void **state) {
    (void)state;
    static const char is_light[] = "['backgroundColor', 'color'].map(key => "
                                   "getComputedStyle(document.body)[key].match(/\\d+/)[0] > 128)";
    open_sample();
    assert_page(is_light, "true,false");
    browser_set_window(360, "dark");
    assert_page(is_light, "false,true");
    assert_page("document.documentElement.scrollWidth <= 360", "true");
    assert_page("all('svg').map(chart => chart.getBoundingClientRect().right < 360)", "true,true");
}

static void two_results_show_their_differences(void **state) {
    (void)state;
    write_result("old.json", "{'tallyho': 1, 'counts': {"
                             "'instructions': {'value': 9007199254740992, 'source': 'hardware'},"
                             "'branches': {'value': 200, 'source': 'hardware'},"
                             "'cycles': {'value': 10, 'source': 'hardware'}},"
                             "'regions': [{'name': 'gone', 'calls': 4}]}");
    write_result("new.json", "{'tallyho': 1, 'counts': {"
                             "'instructions': {'value': 9007199254740993, 'source': 'hardware'},"
                             "'branches': {'value': 250, 'source': 'hardware'},"
                             "'cycles': {'value': 20, 'source': 'estimated'}}}");
    shell_expecting(0, TALLYHO "report -f html -o page.html old.json new.json && " TALLYHO
                               "diff -f html old.json new.json | cmp - page.html");
    shell_expecting(1, TALLYHO
                    "diff -f html --fail-over branches=24%% -o page.html old.json new.json");
    browser_open("page.html");
    assert_page("column('Gates', 1)", "over");
    assert_page("row('Changes: Total', 'branches')", "branches|+50|+25.00%|200|250|hardware");
    assert_page("row('Changes: Total', 'instructions')",
                "instructions|+1|+1.1e-14%|9,007,199,254,740,992|9,007,199,254,740,993|hardware");
    assert_contains(browser_value("row('Changes: Total', 'cycles')"),
                    "cycles||-|10|20|hardware → estimated");
    assert_page("row('Changes: Regions and series', 'region gone')",
                "region gone|calls|-4|only in old|4");
    browser_click("named('button', 'New')");
    assert_page("texts('.tile .value')", "9,007,199,254,740,993|250|20");
}

#define SAMPLED(steady, slower, rare)                                                              \
    "{'tallyho': 1, 'counts': {'cpu-time': {'value': " #slower ", 'source': 'kernel',"             \
    "'under_translation': true}}, 'profile': {'event': 'loads', 'period': 10, 'samples': 50000,"   \
    "'lost': 0, 'functions': [{'name': 'steady', 'samples': " #steady "},"                         \
    "{'name': 'slower', 'samples': " #slower "}, {'name': 'rare', 'samples': " #rare "}]}}"

static void only_real_changes_have_a_colour(void **state) {
    (void)state;
    write_result("old.json", SAMPLED(40000, 40, 1));
    write_result("new.json", SAMPLED(40500, 120, 2));
    shell_expecting(0, TALLYHO "diff -f html -o page.html old.json new.json");
    browser_open("page.html");
    assert_page("column('Changes: Functions', 0)", "slower|steady|rare");
    assert_page("texts('[aria-label=\"Every figure\"] :is(.worse, .better):not(.bar)')",
                "+800|+200%|more");
}

// clang-format off
#define RANK(rank, ns) \
    "{'tallyho': 1, 'job': {'rank': " #rank ", 'size': 4, 'launcher': 'slurm'}," \
    "'machine': {'host': 'node" #rank "'}, 'counts': " TIME(900) ", 'regions': [" \
    "{'name': 'solve', 'calls': 1, 'counts': " TIME(ns) ", 'exclusive': " TIME(ns) "}]," \
    "'regions_total': {'calls': 1, 'counts': " TIME(ns) ", 'exclusive': " TIME(ns) "}}"
// clang-format on

static void ranks_show_their_imbalance(void **state) {
    (void)state;
    write_result("rank.0.json", RANK(0, 100));
    write_result("rank.1.json", RANK(1, 200));
    write_result("rank.3.json", RANK(3, 600));
    shell_expecting(0, TALLYHO "report --format html -o page.html rank.*.json");
    browser_open("page.html");
    assert_page("texts('[aria-label=Ranks] .facts dd')", "3|4|3");
    assert_contains(browser_value("texts('.remark')"), "The slowest is rank 3 on node3");
    assert_page("row('wall-time by rank', 'solve')",
                "solve|300 ns|900 ns|100 ns|0|300 ns|600 ns|3|100.0%");
    assert_page("all('path.ranks').map(bars => bars.getAttribute('d').split('M').length - 1)",
                "2,1");
}

static void mistakes_are_named_and_destroy_nothing(void **state) {
    (void)state;
    write_file("a.json", sample_result, strlen(sample_result));
    assert_contains(shell_expecting(2, TALLYHO "report -f html a.json a.json a.json").err,
                    "one result or two, and 3 were given");
    assert_contains(shell_expecting(2, TALLYHO "report -f html --top 3 a.json").err, "leave out");
    assert_contains(shell_expecting(2, TALLYHO "report -f html -o a.json a.json").err, "destroy");
    assert_string_equal(shell("cat a.json").out, sample_result);
}

static void a_timeline_stays_out_of_the_page(void **state) {
    (void)state;
    write_result("timed.json", "{'tallyho': 1, 'warnings': ['on the page'], 'timeline': "
                               "{'labels': [{'name': 'only in the timeline'}], 'processes': []}}");
    shell_expecting(0, TALLYHO
                    "report -f html -o timed.html timed.json && grep -q 'on the page' timed.html");
    shell_expecting(1, "grep -q 'only in the timeline' timed.html");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_keep_their_digits_sources_and_reasons),
        cmocka_unit_test(regions_sort_within_their_parents),
        cmocka_unit_test(a_figure_says_how_it_differs_from_its_column),
        cmocka_unit_test(a_real_run_shows_what_it_saved),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(the_policy_forbids_the_network_and_other_scripts),
        cmocka_unit_test(it_follows_the_window),
        cmocka_unit_test(two_results_show_their_differences),
        cmocka_unit_test(only_real_changes_have_a_colour),
        cmocka_unit_test(ranks_show_their_imbalance),
        cmocka_unit_test(mistakes_are_named_and_destroy_nothing),
        cmocka_unit_test(a_timeline_stays_out_of_the_page),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_browser);
}
