/* `tallyho diff`: what it matches, and how it shows it. */
#include "base/common.h"
#include "diff/diff.h"
#include "diff/view.h"
#include "result/result.h"
#include "support/diffing.h"
#include "json/read.h"

static json_t *diff_json(void) {
    shell_expecting(0, "tallyho diff -f json -o diff.json old.json new.json");
    return load_result("diff.json");
}

static void totals_regions_and_series(void **state) {
    (void)state;
    write_results(WORK(2000000000) ", 'regions': [" REGION("solve", 0) ", " REGION(
                      "gone", 5) "], "
                                 "'series': [{'name': 's', 'time_ns': [1, 2], 'counts': {"
                                 "'x': {'source': 'kernel', 'values': [1, 3]}, "
                                 "'max-rss': {'source': 'kernel', 'values': [5, 7]}}}]",
                  WORK(2000000001) ", 'regions': [" REGION("come", 6) ", " REGION(
                      "solve", 9) "], "
                                  "'series': [{'name': 's', 'time_ns': [1], 'counts': {"
                                  "'x': {'source': 'kernel', 'values': [3]}, "
                                  "'max-rss': {'source': 'kernel', 'values': [7]}}}]");
    const char *table = diff_table("");
    assert_contains(table, "\n instructions 2,000,000,000 2,000,000,001 +0.00000005% translated\n");
    assert_contains(table, "\n region solve\n calls 1 1 same\n instructions 0 9 up from 0 ");
    assert_contains(table, "\n region gone\n calls 1 only in old\n instructions 5 only in old ");
    assert_contains(table, "\n region come\n calls 1 only in new\n");
    assert_contains(table, "\n series s\n x 4 3 -25.00% kernel\n max-rss 7 7 same kernel\n");
    assert_lacks(table, "note:");
    json_t *rows = at(diff_json(), "subjects/0/rows");
    assert_near(number_at(rows, "0/change_percent"), 5e-8, 1e-9);
    assert_string_equal(text_at(rows, "gone/only_in"), "old");
}

static void profiles_compare_samples_times_period(void **state) {
    (void)state;
    write_results(
        PROFILE(10, 10000,
                FUNCTION("solve", "a.old", 6000) ", " FUNCTION("init", "a.old", 1000) ", " FUNCTION(
                    "init", "libc", 2000) ", " FUNCTION("gone", "libc", 1000)),
        PROFILE(
            5, 22000,
            FUNCTION("solve", "a.new", 10000) ", " FUNCTION("solve", "a.new", 6000) ", " FUNCTION(
                "init", "libc", 4000) ", " FUNCTION("init", "a.new", 2000)));
    const char *table = diff_table("");
    assert_contains(table, "\n instructions 100,000 110,000 +10.00% samples\n");
    assert_contains(table, "\n instructions by function\n"
                           " solve (a.new) 60,000 80,000 +33.33% samples\n"
                           " gone (libc) 10,000 only in old samples\n"
                           " init (libc) 20,000 20,000 same samples\n"
                           " init (a.new) 10,000 10,000 same samples\n");
    const char *const samples[] = {"\n solve (a.new) 6,000 16,000 ", "\n gone (libc) 1,000 0 ",
                                   "\n init (libc) 2,000 4,000 ", "\n init (a.new) 1,000 2,000 "};
    for (size_t i = 0; i < LENGTH(samples); i++)
        assert_contains(diff_table("-v"), samples[i]);
    assert_contains(diff_table(""), "samples times the period");
    gate(0, "instructions=10, instructions@init=15");
    gate(1, "instructions@function:solve=33");
}

static void functions_are_ranked_beside_a_new_region(void **state) {
    (void)state;
    write_results(
        PROFILE(1, 30, FUNCTION("f", "a", 20) ", " FUNCTION("g", "a", 10)),
        "'regions': [" REGION("come", 6) "], " PROFILE(
            1, 121,
            FUNCTION("f", "a", 21) ", " FUNCTION("g", "a", 40) ", " FUNCTION("h", "a", 60)));
    const char *table = diff_table("");
    assert_contains(table, " 6 only in new translated\n instructions by function\n"
                           " h (a) 60 only in new samples\n"
                           " g (a) 10 40 +300% samples\n"
                           " f (a) 20 21 +5.00% samples\n");
}

#define LABELLED(label, words) "{'label': '" label "', 'command': [" words "]}"
#define PLAIN(words) "{'command': [" words "]}"
#define SWEPT(n) "{'command': ['s'], 'parameters': {'n': '" #n "'}}"

static void benchmarks_find_their_partners(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {LABELLED("before", "'a'"), LABELLED("after", "'b'"), "before>after "},
        {LABELLED("x", "'a'") "," LABELLED("y", "'b'"),
         LABELLED("y", "'a'") "," LABELLED("x", "'b'"), "x>x y>y "},
        {PLAIN("'old/a'") "," PLAIN("'old/b'"),
         PLAIN("'new/b'") "," PLAIN("'new/c'") "," PLAIN("'new/a'"),
         "old/a>new/a old/b>new/b >new/c "},
        {PLAIN("'v1', 'x'") "," PLAIN("'v1', 'y'"), PLAIN("'v2', 'y'") "," PLAIN("'v2', 'x'"),
         "v1 x>v2 x v1 y>v2 y "},
        {PLAIN("'a', '1'") "," PLAIN("'b', '2'"), PLAIN("'c', '3'") "," PLAIN("'d', '4'"),
         "a 1>c 3 b 2>d 4 "},
        {PLAIN("'a'") "," PLAIN("'b'"), PLAIN("'c'"), "a> b> >c "},
        {SWEPT(1) "," SWEPT(2), SWEPT(2) "," SWEPT(4), "s (n=1)> s (n=2)>s (n=2) >s (n=4) "},
        {"{'function': 'f'}, {'function': 'g'}", "{'function': 'g'}, {'function': 'h'}",
         "f> g>g >h "}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char old[256], new[256], found[256] = "";
        snprintf(old, sizeof old, "'benchmarks': [%s]", cases[i][0]);
        snprintf(new, sizeof new, "'benchmarks': [%s]", cases[i][1]);
        write_results(old, new);
        json_t *subjects = at(diff_json(), "subjects"), *subject;
        size_t j;
        json_array_foreach (subjects, j, subject)
            snprintf(found + strlen(found), sizeof found - strlen(found), "%s>%s ",
                     json_string_value(at(subject, "old")) ?: "",
                     json_string_value(at(subject, "new")) ?: "");
        assert_string_equal(found, cases[i][2]);
    }
}

#define RUN(ns) "{'counts': {" FIGURE("wall-time", ns, "clock", ", 'unit': 'ns'") "}}"
#define RUNS(a, b, c, d, e)                                                                        \
    "'benchmarks': [{'command': ['a'], 'counts': {}, "                                             \
    "'runs': [" RUN(a) "," RUN(b) "," RUN(c) "," RUN(d) "," RUN(e) "]}]"

static void runs_on_both_sides_give_intervals(void **state) {
    (void)state;
    write_results(RUNS(100, 100, 100, 100, 125), RUNS(150, 200, 200, 200, 250));
    const char *table = diff_table("");
    assert_contains(table, "\n wall-time 100 ns 200 ns +100% slower clock\n");
    assert_lacks(table, "interval");
    assert_contains(diff_table("-v"), "\n wall-time 2.000 1.200 to 2.500 99.2% slower\n");
    assert_lacks(gate(1, "wall-time=10"), "noisy");
    assert_contains(gate(1, "wall-time=50"),
                    "too noisy to be sure, with a ratio from 1.200 to 2.500");

    write_result("new.json", "'counts': {" FIGURE("wall-time", 90, "clock", ", 'unit': 'ns'") "}");
    table = diff_table("-v --fail-over wall-time=0");
    assert_contains(table, "\n wall-time 100 ns 90 ns -10.00% clock\n");
    assert_lacks(table, "interval");

    write_result("new.json",
                 "'counts': {" FIGURE("wall-time", 200, "clock",
                                      ", 'unit': 'ns'") "}, "
                                                        "'runs': [" RUN(150) "," RUN(200) "," RUN(
                                                            200) "," RUN(200) "," RUN(250) "]");
    assert_contains(diff_table("-v"), "\n wall-time 2.000 1.200 to 2.500 99.2% slower\n");
}

enum { REGIONS = 200 };

/* Region i has 1000 instructions and 100 page faults, and `rise` times i more instructions. The
 * last has a long name, and any rise doubles the page faults of region 7. */
static void write_regions(const char *path, int rise) {
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fprintf(file,
            "{\"tallyho\": 1, \"counts\": {\"instructions\": {\"value\": %d, \"source\": "
            "\"translated\"}}, \"regions\": [",
            1000000 + 100000 * rise);
    for (int i = 0; i < REGIONS; i++)
        fprintf(file,
                "%s{\"name\": \"r%0*d\", \"calls\": 1, \"counts\": {"
                "\"instructions\": {\"value\": %d, \"source\": \"translated\"}, "
                "\"page-faults\": {\"value\": %d, \"source\": \"kernel\"}}}",
                i > 0 ? ", " : "", i == REGIONS - 1 ? 300 : 1, i, 1000 + rise * i,
                rise && i == 7 ? 200 : 100);
    fputs("]}", file);
    assert_int_equal(fclose(file), 0);
}

static void assert_one_narrow_table(const char *text) {
    for (const char *line = text; *line; line += strcspn(line, "\n") + 1)
        if (strcspn(line, "\n") > 100)
            fail_msg("a line is too wide in:\n%s", text);
    assert_int_equal(occurrences(text, "\n  ---"), 1);
}

#define STEADY_RUNS RUN(1234567) "," RUN(1234568) "," RUN(1234569) "," RUN(1234560) "," RUN(1234561)
#define WIDEST(samples)                                                                            \
    "'counts': {" FIGURE(                                                                          \
        "wall-time", 1234567, "clock",                                                             \
        ", 'unit': 'ns'") "}, 'runs': [" STEADY_RUNS "], "                                         \
                          "'profile': {'event': 'cycles', 'source': 'translated', 'period': "      \
                          "1000000, 'samples': " #samples ", 'functions': [" FUNCTION(             \
                              "a_function_with_a_name_of_many_words_that_goes_on", "libsolver.so", \
                              samples) "]}"

static void the_widest_cells_still_make_one_table(void **state) {
    (void)state;
    write_results(WIDEST(123456), WIDEST(123457));
    const char *text = shell_expecting(0, "tallyho diff old.json new.json").out;
    assert_one_narrow_table(text);
    assert_contains(text, " no difference shown  clock\n");
    assert_contains(squeezed(text), " within noise translated samples\n");
}

static void the_default_is_one_table_of_what_changed_most(void **state) {
    (void)state;
    write_regions("old.json", 0);
    write_regions("new.json", 1);
    const char *text = shell_expecting(0, "tallyho diff old.json new.json").out;
    assert_one_narrow_table(text);
    const char *table = squeezed(text);
    assert_contains(table, "-\n instructions 1,000,000 1,100,000 +10.00% translated\n"
                           " region r7\n page-faults 100 200 +100% kernel\n"
                           " region r186\n instructions 1,000 1,186 +18.60% translated\n");
    assert_contains(table, "0199\n instructions 1,000 1,199 +19.90% translated\n");
    /* Of the regions' 600 rows, 200 changed, and 15 are shown. */
    assert_contains(table, "585 rows are left out (185 changed, 400 the same); -v shows");

    table = diff_table("-v");
    assert_int_equal(occurrences(table, "\n page-faults "), REGIONS);
    assert_lacks(table, "left out");
    assert_contains(diff_table("-f markdown"), "585 rows are left out");
    assert_contains(shell_expecting(0, "tallyho diff old.json old.json").out,
                    "600 rows are left out (all the same)");
}

static void the_rows_of_gates_are_always_shown(void **state) {
    (void)state;
    write_regions("old.json", 0);
    write_regions("new.json", 1);
    assert_contains(diff_table("--fail-over calls@r3=0"), "\n region r3\n calls 1 1 same\n");
    const char *table = squeezed(
        shell_expecting(1, "tallyho diff --fail-over 'instructions@region:*=5' old.json new.json")
            .out);
    for (int i = 51; i < REGIONS; i++) {
        char row[64];
        snprintf(row, sizeof row, "%d\n instructions 1,000 1,%03d ", i, i);
        assert_contains(table, row);
    }
    assert_contains(strstr(table, "rows are left out"),
                    "\n over: instructions@region:*=5%: and 129 more");
}

/* A diff does not keep a region's threads or exclusive counts. */
static void damage_is_found_in_what_is_not_compared(void **state) {
    (void)state;
    write_results("'regions': [{'name': 'r', 'threads': [{'tid': 1, 'later': [2], " WORK(
                      9) "}], 'exclusive': {}, 'calls': 1, " WORK(4) "}]",
                  "'regions': [" REGION("r", 5) "]");
    assert_contains(diff_table(""), "\n region r\n calls 1 1 same\n instructions 4 5 +25.00% ");
    write_result("new.json", "'regions': [{'name': 'r', 'calls': 1, 'threads': [{'tid': 'x'}]}]");
    assert_contains(gate(2, "calls@r=0"), "regions[0].threads[0].tid is not a whole number");
}

static void the_page_has_changes_that_sort_and_have_colours(void **state) {
    (void)state;
    write_results(WORK(1000) ", 'regions': [" REGION("r", 200) "]",
                  WORK(1500) ", 'regions': [" REGION("r", 150) "]");
    struct th_result old, new;
    struct th_diff diff;
    struct th_view view = {.medium = IN_PAGE};
    assert_int_equal(th_result_read("old.json", &old) ?: th_result_read("new.json", &new), 0);
    assert_int_equal(th_diff_make(&old, "a", &new, "b", &diff)
                         ?: th_view_diff(&view, &diff, (struct th_diff_style){0}),
                     0);
    const char *found = "";
    FOR_EACH (block, view.blocks)
        for (size_t i = 0; block->table && i < block->table->cells.count; i++) {
            const struct th_cell *cell = &block->table->cells.at[i];
            if (cell->tone && strchr(cell->text, '%') && strchr(block->table->name, ':'))
                found = th_format(&view.arena, "%s%s: %s %g %s\n", found, block->table->name,
                                  cell->text, th_real_of(cell->value),
                                  cell->tone == TONE_WORSE ? "worse" : "better");
        }
    assert_string_equal(
        found,
        "Changes: Total: +50.00% 50 worse\nChanges: Regions and series: -25.00% -25 better\n");
    th_view_close(&view);
    th_diff_close(&diff);
    th_result_close(&old);
    th_result_close(&new);
}

static void other_differences_are_pointed_out(void **state) {
    (void)state;
    write_results("'counts': {" FIGURE("cycles", 5, "hardware",
                                       ", 'coverage': 0.5") "}, "
                                                            "'machine': {'cpu': 'One'}, 'command': "
                                                            "['a'], 'conditions': {'cold': true}",
                  "'counts': {" FIGURE(
                      "cycles", 5, "hardware",
                      "") "}, "
                          "'machine': {'cpu': 'Two'}, 'command': ['b'], 'warnings': ['take care']");
    const char *table = diff_table("--fail-over cycles=0");
    assert_contains(table, "the CPUs differ: One in the old result, and Two in the new");
    assert_contains(table, "the commands differ: a in the old result, and b in the new");
    assert_contains(table, "the conditions differ: cold in the old result, and none in the new");
    assert_contains(table, "cycles is scaled up from part of the time in the old result");
    assert_contains(table, "the new result warns: take care");

    write_result("new.json", WORK(1));
    assert_contains(diff_table(""), "\n cycles 5 only in old hardware [1]\n");
    assert_contains(diff_table(""), "\n [1] scaled up from part of the time\n");
    assert_contains(diff_table("-v"), "\n cycles 5 only in old hardware, scaled from 50%\n");
}

static void names_stay_text(void **state) {
    (void)state;
    write_results("'regions': [" REGION("<b>|[x](y)\\u001b\\n#", 1) "], 'command': ['<i>']",
                  "'regions': [" REGION("<b>|[x](y)\\u001b\\n#", 2) "], 'command': ['\\u001b']");
    struct outcome outcome =
        shell_expecting(1, "tallyho diff -f markdown --fail-over instructions=1 old.json new.json");
    assert_contains(outcome.out, "\n| region &lt;b&gt;\\|\\[x\\](y)\\\\x1b\\\\`n#` | ");
    assert_contains(outcome.out, "new.json\n\nover: instructions=1%: ");
    assert_null(strpbrk(outcome.out, "<\033"));
    assert_contains(outcome.err, "\"<b>|[x](y)\\x1b\\n#\"");
    assert_lacks(diff_table(""), "\033");
}

static void every_error_has_status_two(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"old.json", "two result files"},
        {"old.json new.json old.json", "two result files"},
        {"old.json none.json", "cannot read \"none.json\""},
        {"/dev/null new.json", "empty"},
        {"- - <old.json", "only one"},
        {"-f csv old.json new.json", "markdown"},
        {"--fail-ovr x=1 old.json new.json", "the nearest is --fail-over"},
        {"-o new.json old.json new.json", "would destroy"},
        {"-o none/x old.json new.json", "none/x"},
        {"--fail-over instructions=1 old.json new.json >/dev/full", "No space"}};
    write_results(WORK(1), WORK(2));
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_contains(shell_expecting(2, "tallyho diff %s", cases[i][0]).err, cases[i][1]);
    shell_expecting(
        1, "tallyho diff --fail-over instructions=1 -f json -o d.json - new.json <old.json");
    assert_string_equal(text_at(load_result("d.json"), "outcome"), "over");
}

static void real_results_of_different_kinds_compare(void **state) {
    (void)state;
    shell_expecting(0, "tallyho stat -e wall-time -o old.json -- true && "
                       "tallyho bench --runs 5 -e wall-time -o new.json true");
    json_t *rows = at(diff_json(), "subjects/0/rows");
    assert_string_equal(text_at(rows, "0/event"), "wall-time");
    assert_non_null(at(rows, "0/change_percent"));
    shell_expecting(0, "tallyho diff --fail-over wall-time=0 new.json new.json");
    shell_expecting(1, "tallyho stat -e wall-time -o old.json -- false");
    assert_contains(gate(2, "wall-time=1000"), "the old run failed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_regions_and_series),
        cmocka_unit_test(profiles_compare_samples_times_period),
        cmocka_unit_test(functions_are_ranked_beside_a_new_region),
        cmocka_unit_test(benchmarks_find_their_partners),
        cmocka_unit_test(runs_on_both_sides_give_intervals),
        cmocka_unit_test(the_default_is_one_table_of_what_changed_most),
        cmocka_unit_test(the_widest_cells_still_make_one_table),
        cmocka_unit_test(the_rows_of_gates_are_always_shown),
        cmocka_unit_test(damage_is_found_in_what_is_not_compared),
        cmocka_unit_test(the_page_has_changes_that_sort_and_have_colours),
        cmocka_unit_test(other_differences_are_pointed_out),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(every_error_has_status_two),
        cmocka_unit_test(real_results_of_different_kinds_compare),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
