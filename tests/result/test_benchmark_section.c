/* The "benchmarks" section: building it, and showing it with `tallyho report`. */
#include "base/text.h"
#include "report/report.h"
#include "result/benchmarks.h"
#include "support/shell.h"
#include "support/testing.h"

static struct th_count time_of(uint64_t ns) {
    return (struct th_count){"wall-time", "", ORIGIN_CLOCK, UNIT_NS, .value = ns};
}

static struct th_result made;

/* Returns its index. */
static size_t add_subject(struct th_benchmark subject) {
    if (!made.version)
        th_result_open(&made, NULL);
    assert_true(th_benchmark_add(&made, &subject));
    return made.benchmarks.count - 1;
}

static size_t add_command(const char *program, const char *label) {
    return add_subject((struct th_benchmark){.command = {&program, .count = 1}, .label = label});
}

static void add_run(size_t benchmark, uint64_t round, const struct th_count *counts, size_t total) {
    struct th_figures figures = th_figures_of(&made.arena, counts, total);
    struct th_region region = {"solve", .calls = th_whole(2), .counts = figures};
    struct th_run run = {round ? th_whole(round) : NO_NUMBER, .counts = figures,
                         .regions = {&region, .count = 1}};
    assert_true(th_benchmark_add_run(&made, benchmark, &run));
}

/* Three translated runs, and then eleven native ones of 1,000 to 1,010 us, times `scale`. */
static void add_runs(size_t benchmark, uint64_t scale, uint64_t instructions) {
    for (int i = 0; i < 3; i++) {
        struct th_count counts[] = {time_of(99000000),
                                    {"instructions", "", ORIGIN_TRANSLATED, .value = instructions}};
        counts[0].is_under_translation = true;
        add_run(benchmark, 0, counts, LENGTH(counts));
    }
    for (uint64_t i = 0; i < 11; i++) {
        struct th_count counts[] = {time_of((1000 + i * 7 % 11) * 1000 * scale),
                                    {"instructions", "no PMU", ORIGIN_UNAVAILABLE, .value = 0},
                                    {"cycles", "", ORIGIN_ESTIMATED, .value = instructions / 2},
                                    {"page-faults", "", ORIGIN_KERNEL, .value = scale - 1},
                                    {"load-stalls", "no PMU", ORIGIN_UNAVAILABLE, .value = 0}};
        add_run(benchmark, i + 1, counts, LENGTH(counts));
    }
}

static json_t *saved(void) {
    th_benchmarks_finish(&made);
    assert_int_equal(th_result_save(&made, "b.json", TALLYHO_FORMAT_JSON), 0);
    th_result_close(&made);
    return load_result("b.json");
}

static json_t *two_commands(const char *label, uint64_t instructions) {
    add_runs(add_command("./old", NULL), 1, instructions);
    add_runs(add_command("./new", label), 2, instructions + instructions / 1000 * 9);
    made.conditions = &(struct th_conditions){.cpus = {(uint64_t[]){2, 3}, .count = 2},
                                              .cold = th_flag(true),
                                              .realtime = th_flag(false)};
    return saved();
}

static void medians_come_from_the_runs_that_have_the_event(void **state) {
    (void)state;
    json_t *result = two_commands(NULL, 4000000), *first = at(result, "benchmarks/0");
    assert_string_equal(text_at(first, "command/0"), "./old");
    assert_near(number_at(first, "counts/wall-time/value"), 1005000, 0);
    assert_null(at(first, "counts/wall-time/under_translation"));
    assert_null(at(first, "runs/0/counts/wall-time"));
    assert_near(number_at(first, "statistics/wall-time/runs"), 11, 0);
    assert_near(number_at(first, "statistics/wall-time/mad"), 3000, 0);
    assert_near(number_at(first, "statistics/instructions/runs"), 3, 0);
    assert_string_equal(text_at(first, "counts/instructions/source"), "translated");
    assert_true(json_is_null(at(first, "counts/load-stalls/value")));
    assert_string_equal(text_at(first, "counts/load-stalls/reason"), "no PMU");
    assert_near(number_at(first, "metrics/ipc/value"), 2, 0);
    assert_null(at(first, "metrics/ipc/under_translation"));
    assert_near(number_at(first, "regions/solve/counts/wall-time/value"), 1005000, 0);
    assert_null(at(first, "comparison"));
    assert_null(at(result, "warnings"));

    json_t *second = at(result, "benchmarks/1");
    assert_near(number_at(second, "comparison/wall-time/ratio"), 2, 1e-12);
    assert_string_equal(text_at(second, "comparison/wall-time/method"), "paired");
    assert_string_equal(text_at(second, "comparison/wall-time/verdict"), "slower");
    assert_string_equal(text_at(second, "comparison/instructions/verdict"), "more");
    assert_string_equal(text_at(second, "regions/solve/comparison/instructions/verdict"), "more");
    assert_true(json_is_null(at(second, "comparison/page-faults/ratio")));
    assert_null(at(second, "comparison/load-stalls"));
}

static void a_function_has_the_figures_of_one_call(void **state) {
    (void)state;
    size_t index = add_subject((struct th_benchmark){
        .function = "dot", .parameters = {&(struct th_parameter){"n", "8"}, .count = 1}});
    struct th_count counts[] = {time_of(250),
                                {"flops", "", ORIGIN_DECLARED, .value = 750},
                                {"max-rss", "", ORIGIN_KERNEL, UNIT_BYTES, true, .value = 4096}};
    struct th_run run = {.calls = th_whole(1000),
                         .counts = th_figures_of(&made.arena, counts, LENGTH(counts))};
    assert_true(th_benchmark_add_run(&made, index, &run));
    json_t *benchmark = at(saved(), "benchmarks/0");
    assert_near(number_at(benchmark, "counts/wall-time/value"), 0.25, 0);
    assert_near(number_at(benchmark, "counts/max-rss/value"), 4096, 0);
    assert_near(number_at(benchmark, "metrics/gflops/value"), 3, 1e-12);
    const char *table = squeezed(shell_expecting(0, "tallyho report -v b.json").out);
    assert_contains(table, "benchmark 1: dot (n=8), for one call\n");
    assert_contains(table, " wall-time 0.250 ns 1 clock\n");
}

static void tightness_and_drift(void **state) {
    (void)state;
    size_t first = add_command("a", NULL);
    assert_false(th_benchmarks_are_tight(made.benchmarks, "wall-time", 0.5));
    add_runs(first, 1, 1000);
    assert_true(th_benchmarks_are_tight(made.benchmarks, "wall-time", 0.01));
    assert_false(th_benchmarks_are_tight(made.benchmarks, "wall-time", 0.001));
    assert_true(th_benchmarks_are_tight(made.benchmarks, "load-stalls", 0.001));
    size_t second = add_command("b", NULL);
    assert_false(th_benchmarks_are_tight(made.benchmarks, "wall-time", 0.5));
    for (uint64_t i = 1; i <= 12; i++)
        add_run(second, i, (struct th_count[]){time_of(i <= 6 ? 1000000 : 1500000)}, 1);
    assert_false(th_benchmarks_are_tight(made.benchmarks, "wall-time", 0.01));
    assert_true(th_benchmarks_are_tight(made.benchmarks, "wall-time", 0.5));
    add_command("never run", NULL);
    assert_contains(text_at(saved(), "warnings/0"),
                    "benchmark 2 drifted: its later runs took 50% more time");
    assert_contains(shell_expecting(0, "tallyho report -v b.json").out, "benchmark 3: 'never run'");
}

static void assert_fits(const char *table) {
    for (const char *line = table; *line; line += strcspn(line, "\n") + 1) {
        char copy[512];
        snprintf(copy, sizeof copy, "%.*s", (int)strcspn(line, "\n"), line);
        assert_between(th_text_width(copy), 0, 100);
    }
    assert_lacks(table, " \n");
}

/* One table that fits, with its lines joined by single spaces. */
static const char *brief_report(void) {
    const char *table = shell_expecting(0, "tallyho report b.json").out;
    assert_fits(table);
    assert_int_equal(occurrences(table, "\n  ---"), 1);
    return shell_expecting(0, "tallyho report b.json | tr -s ' \\n' ' '").out;
}

static void assert_ends_with(const char *text, const char *end) {
    assert_string_equal(text + strlen(text) - MIN(strlen(end), strlen(text)), end);
}

static void the_brief_table_has_the_answer_and_names_the_fastest_last(void **state) {
    (void)state;
    char label[300] = "";
    memset(label, 'n', sizeof label - 1);
    two_commands(label, UINT64_MAX / 4000);
    brief_report();
    two_commands(NULL, 4000);
    const char *text = brief_report();
    assert_contains(text, " benchmark 2: ./new wall-time 2.010 ms 0.3% 11 clock 2.000 slower ");
    assert_contains(text, " instructions 4,036 none 3 translated 1.009 more ");
    assert_contains(text, " region solve (calls: 2) wall-time 1.005 ms ");
    assert_contains(text, " [1] no PMU ");
    assert_lacks(text, "page-faults");
    assert_ends_with(text, " Fastest: benchmark 1 \"./old\". The other, benchmark 2 \"./new\", "
                           "takes 2.000 times as long. ");
}

/* Benchmarks whose runs take so many ms, and up to 0.1% more. */
static const char *sweep_of(uint64_t rounds, const uint64_t *times_ms, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct th_parameter point = {"n", (const char *[]){"1", "2", "3"}[i]};
        add_subject((struct th_benchmark){.label = "sort", .parameters = {&point, .count = 1}});
        for (uint64_t round = 1; round <= rounds; round++) {
            struct th_count counts[] = {{"page-faults", "", ORIGIN_KERNEL, .value = 70 + i},
                                        time_of(times_ms[i] * (1000000 + round * 7 % 11 * 100)),
                                        {"context-switches", "", ORIGIN_KERNEL, .value = 1}};
            add_run(i, round, counts, LENGTH(counts));
        }
    }
    saved();
    return brief_report();
}

static void a_sweep_has_a_row_for_each_point(void **state) {
    (void)state;
    const char *text = sweep_of(11, (uint64_t[]){8, 3, 2}, 3);
    assert_contains(text, " benchmark wall-time spread ratio verdict page-faults clock kernel ");
    assert_contains(text, " 1: sort (n=1) 8.004 ms 0.0% baseline 70 solve 8.004 ms ");
    assert_contains(text, " 3: sort (n=3) 2.001 ms 0.0% 0.250 faster 72 ");
    assert_lacks(text, "context-switches");
    assert_contains(text, " Fastest: benchmark 3 \"sort (n=3)\". The next, benchmark 2 \"sort "
                          "(n=2)\", takes 1.500 times as long");
    assert_contains(text, " The slowest, benchmark 1 \"sort (n=1)\", takes 4.000 times as long as "
                          "benchmark 3. Fastest: ");
    assert_contains(sweep_of(11, (uint64_t[]){8, 2}, 2),
                    " Fastest: benchmark 2 \"sort (n=2)\". The other, benchmark 1 \"sort (n=1)\", "
                    "takes 4.000 times as long");
}

static void none_is_named_fastest_unless_the_runs_show_it(void **state) {
    (void)state;
    const char *text = sweep_of(11, (uint64_t[]){8, 2, 2}, 3);
    assert_lacks(text, "Fastest");
    assert_contains(text, " No difference is shown between benchmark 2 ");
    text = sweep_of(2, (uint64_t[]){8, 2}, 2);
    assert_lacks(text, "Fastest");
    assert_contains(text, " There are too few runs to show a difference between benchmark 2 ");
    assert_ends_with(text, " The ratio is 4.000. ");
}

static void tables_fit_a_terminal(void **state) {
    (void)state;
    for (uint64_t instructions = 4000; instructions < UINT64_MAX / 4000; instructions *= 1000) {
        two_commands(NULL, instructions);
        brief_report();
        const char *table = shell_expecting(0, "tallyho report -v b.json").out;
        assert_fits(table);
        table = squeezed(table);
        assert_contains(table, "\n wall-time 1.005 ms 0.3% 11 ");
        assert_contains(table, " 1.000 ms =========# 1.010 ms");
        assert_contains(table, "\n wall-time 2.000 99.8% slower\n");
        assert_contains(table, "\n instructions 1.009 exact more\n");
        assert_contains(table, "\n page-faults inf 99.8% more\n");
        assert_contains(table, "\n region solve (calls: 2)\n");
        assert_contains(table, "\n conditions: cpus=2 3, cold\n");
    }
}

static void every_format_keeps_names_as_text(void **state) {
    (void)state;
    two_commands("=<b>|\033[2J\xff", 4000);
    assert_contains(shell_expecting(0, "tallyho report -v b.json").out, ": =<b>|\\x1b[2J\\xff\n");
    assert_contains(shell_expecting(0, "tallyho report -f markdown b.json").out,
                    "| benchmark 2: =&lt;b&gt;\\|\\\\x1b\\[2J");
    const char *csv = shell_expecting(0, "tallyho report -f csv b.json").out;
    assert_contains(csv, "\nbenchmark,1: ./old,,,wall-time,1005000,ns,clock,,,\n");
    assert_contains(csv, "\nbenchmark-max,1: ./old,,,wall-time,1010000,ns,clock,,,\n");
    assert_contains(csv, "\nbenchmark-run,1: ./old,,4,wall-time,1007000,ns,clock,,,\n");
    assert_contains(csv,
                    "\nbenchmark-region-ratio,2: solve,,,instructions,1.009,,translated,,,more\n");
    assert_contains(csv, "\ncondition,cpus,,,,,,,,,2 3\n");
    assert_int_equal(occurrences(csv, ","), 10 * occurrences(csv, "\n"));
}

#define FIGURE(value) "{\"counts\": {\"x\": {\"value\": " #value ", \"source\": \"kernel\"}}}"

static struct outcome report_on(int status, const char *benchmarks, const char *format) {
    return shell_expecting(
        status, "echo '{\"tallyho\": 1, \"benchmarks\": %s}' | tallyho report -v -f %s -",
        benchmarks, format);
}

static void a_minimal_section_reads_everywhere(void **state) {
    (void)state;
    static const char *const formats[] = {"table", "markdown", "csv", "json"};
    for (size_t i = 0; i < LENGTH(formats); i++) {
        assert_contains(report_on(0,
                                  "[{\"command\": [\"./solver\"], \"counts\": {}, "
                                  "\"runs\": [" FIGURE(5) ", {\"counts\": {}}]}]",
                                  formats[i])
                            .out,
                        "./solver");
        report_on(0, "[{}, {\"runs\": [{}]}, " FIGURE(1e308) "]", formats[i]);
    }
    const char *table =
        report_on(0, "[{\"runs\": [" FIGURE(10) ", " FIGURE(40) ", " FIGURE(20) "]}]", "table").out;
    assert_contains(squeezed(table), "\n x 20 50.0% 3 kernel\n");
}

static void a_damaged_section_is_refused_by_name(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{}", "benchmarks is not a list"},
        {"[{\"command\": \"x\"}]", "benchmarks[0].command is not a list"},
        {"[{\"runs\": [{}, " FIGURE(-1) "]}]", "runs[1].counts.x.value is not a number"},
        {"[{\"runs\": [{\"round\": 1.5}]}]", "round is not a whole number"},
        {"[{\"runs\": [{\"regions\": [{\"calls\": 1}]}]}]", "regions[0].name is missing"},
        {"[{\"statistics\": {\"x\": {\"runs\": 1, \"min\": 1}}}]", "statistics.x.max is missing"},
        {"[{\"comparison\": {\"x\": {\"ratio\": \"1\"}}}]", "x.ratio is not a number"},
        {"[], \"conditions\": []", "conditions is not an object"},
        {"[], \"interrupted\": 1", "interrupted is not true or false"}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_contains(report_on(2, cases[i][0], "table").err, cases[i][1]);
}

static json_t *metrics_of_stalls(enum th_origin origin) {
    struct th_count counts[] = {time_of(1000),
                                {"cycles", "", ORIGIN_HARDWARE, .value = 2000},
                                {"instructions", "", ORIGIN_TRANSLATED, .value = 1000},
                                {"load-stalls", "", origin, .value = 500},
                                {"fetch-stalls", "", origin, .value = 250}};
    add_run(add_command("./solver", NULL), 1, counts, LENGTH(counts));
    return at(saved(), "benchmarks/0/metrics");
}

static void only_measured_stalls_are_a_share_of_cycles(void **state) {
    (void)state;
    json_t *metrics = metrics_of_stalls(ORIGIN_HARDWARE);
    assert_near(number_at(metrics, "load-stall-share/value"), 25, 1e-9);
    assert_near(number_at(metrics, "fetch-stall-share/value"), 12.5, 1e-9);
    metrics = metrics_of_stalls(ORIGIN_MODELLED);
    assert_null(at(metrics, "load-stall-share"));
    assert_null(at(metrics, "fetch-stall-share"));
    assert_near(number_at(metrics, "load-stalls-per-instruction/value"), 0.5, 1e-9);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(medians_come_from_the_runs_that_have_the_event),
        cmocka_unit_test(a_function_has_the_figures_of_one_call),
        cmocka_unit_test(tightness_and_drift),
        cmocka_unit_test(the_brief_table_has_the_answer_and_names_the_fastest_last),
        cmocka_unit_test(a_sweep_has_a_row_for_each_point),
        cmocka_unit_test(none_is_named_fastest_unless_the_runs_show_it),
        cmocka_unit_test(tables_fit_a_terminal),
        cmocka_unit_test(every_format_keeps_names_as_text),
        cmocka_unit_test(a_minimal_section_reads_everywhere),
        cmocka_unit_test(a_damaged_section_is_refused_by_name),
        cmocka_unit_test(only_measured_stalls_are_a_share_of_cycles),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
