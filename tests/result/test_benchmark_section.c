/* The "benchmarks" section: building it, and showing it with `tallyho report`. */
#include "base/text.h"
#include "report/legacy_tables.h"
#include "result/benchmarks/section.h"
#include "result/document.h"
#include "support/shell.h"
#include "support/testing.h"

static struct th_count time_of(uint64_t ns) {
    return (struct th_count){"wall-time", "", ORIGIN_CLOCK, UNIT_NS, .value = ns};
}

static json_t *add_command(json_t *result, const char *program, const char *label) {
    char word[256];
    snprintf(word, sizeof word, "%s", program);
    return th_benchmark_add(
        result, &(struct th_benchmark_subject){.command = (char *[]){word, NULL}, .label = label});
}

static void add_run(json_t *benchmark, uint64_t round, const struct th_count *counts,
                    size_t total) {
    json_auto_t *regions = json_pack("[{s:s, s:i, s:o, s:[]}]", "name", "solve", "calls", 2,
                                     "counts", th_json_counts(counts, total), "threads");
    struct th_benchmark_run run = {round, counts, total, .regions = regions};
    assert_int_equal(th_benchmark_add_run(benchmark, &run), 0);
}

/* Three translated runs, and then eleven native ones of 1,000 to 1,010 us, times `scale`. */
static void add_runs(json_t *benchmark, uint64_t scale, uint64_t instructions) {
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

static json_t *saved(json_t *result) {
    assert_int_equal(th_benchmarks_finish(result), 0);
    assert_int_equal(th_document_save(result, "b.json", TALLYHO_FORMAT_JSON), 0);
    json_decref(result);
    return load_result("b.json");
}

static json_t *two_commands(const char *label, uint64_t instructions) {
    json_t *result = th_document_new(NULL);
    add_runs(add_command(result, "./old", NULL), 1, instructions);
    add_runs(add_command(result, "./new", label), 2, instructions + instructions / 1000 * 9);
    json_object_set_new(result, "conditions",
                        json_pack("{s:b, s:b, s:[i, i]}", "cold", 1, "realtime", 0, "cpus", 2, 3));
    return saved(result);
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
    json_t *result = th_document_new(NULL);
    json_auto_t *parameters = json_pack("{s:i}", "n", 8);
    json_t *benchmark = th_benchmark_add(
        result, &(struct th_benchmark_subject){.function = "dot", .parameters = parameters});
    struct th_count counts[] = {time_of(250),
                                {"flops", "", ORIGIN_DECLARED, .value = 750},
                                {"max-rss", "", ORIGIN_KERNEL, UNIT_BYTES, true, .value = 4096}};
    json_auto_t *figures = th_json_counts(counts, LENGTH(counts));
    struct th_benchmark_run run = {.json_counts = figures, .calls = 1000};
    assert_int_equal(th_benchmark_add_run(benchmark, &run), 0);
    benchmark = at(saved(result), "benchmarks/0");
    assert_near(number_at(benchmark, "counts/wall-time/value"), 0.25, 0);
    assert_near(number_at(benchmark, "counts/max-rss/value"), 4096, 0);
    assert_near(number_at(benchmark, "metrics/gflops/value"), 3, 1e-12);
    const char *table = squeezed(shell_expecting(0, "tallyho report b.json").out);
    assert_contains(table, "benchmark 1: dot (n=8), for one call\n");
    assert_contains(table, " wall-time 0.250 ns 1 clock\n");
}

static void tightness_and_drift(void **state) {
    (void)state;
    json_t *result = th_document_new(NULL), *first = add_command(result, "a", NULL);
    assert_false(th_benchmarks_are_tight(result, "wall-time", 0.5));
    add_runs(first, 1, 1000);
    assert_true(th_benchmarks_are_tight(result, "wall-time", 0.01));
    assert_false(th_benchmarks_are_tight(result, "wall-time", 0.001));
    assert_true(th_benchmarks_are_tight(result, "load-stalls", 0.001));
    json_t *second = add_command(result, "b", NULL);
    assert_false(th_benchmarks_are_tight(result, "wall-time", 0.5));
    for (uint64_t i = 1; i <= 12; i++)
        add_run(second, i, (struct th_count[]){time_of(i <= 6 ? 1000000 : 1500000)}, 1);
    assert_false(th_benchmarks_are_tight(result, "wall-time", 0.01));
    assert_true(th_benchmarks_are_tight(result, "wall-time", 0.5));
    add_command(result, "never run", NULL);
    assert_contains(text_at(saved(result), "warnings/0"),
                    "benchmark 2 drifted: its later runs took 50% more time");
    assert_contains(shell_expecting(0, "tallyho report b.json").out, "benchmark 3: 'never run'");
}

static void tables_fit_a_terminal(void **state) {
    (void)state;
    for (uint64_t instructions = 4000; instructions < UINT64_MAX / 4000; instructions *= 1000) {
        two_commands(NULL, instructions);
        const char *table = shell_expecting(0, "tallyho report b.json").out;
        for (const char *line = table; *line; line += strcspn(line, "\n") + 1) {
            char copy[512];
            snprintf(copy, sizeof copy, "%.*s", (int)strcspn(line, "\n"), line);
            assert_between(th_text_width(copy), 0, 100);
        }
        assert_lacks(table, " \n");
        table = squeezed(table);
        assert_contains(table, "\n wall-time 1.005 ms 0.3% 11 ");
        assert_contains(table, " 1.000 ms =========# 1.010 ms");
        assert_contains(table, "\n wall-time 2.000 99.8% slower\n");
        assert_contains(table, "\n instructions 1.009 exact more\n");
        assert_contains(table, "\n page-faults inf 99.8% more\n");
        assert_contains(table, "\n region solve (calls: 2)\n");
        assert_contains(table, "\n conditions: cold, cpus=2 3\n");
    }
}

static void every_format_keeps_names_as_text(void **state) {
    (void)state;
    two_commands("=<b>|\033[2J\xff", 4000);
    assert_contains(shell_expecting(0, "tallyho report b.json").out, ": =<b>|\\x1b[2J\\xff\n");
    assert_contains(shell_expecting(0, "tallyho report -f markdown b.json").out,
                    "### benchmark 2: =&lt;b&gt;\\|\\\\x1b\\[2J");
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
    return shell_expecting(status,
                           "echo '{\"tallyho\": 1, \"benchmarks\": %s}' | tallyho report -f %s -",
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
    assert_contains(squeezed(table), "\n x 20 50.0% 3 10 ");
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
    json_t *result = th_document_new(NULL);
    add_run(add_command(result, "./solver", NULL), 1, counts, LENGTH(counts));
    return at(saved(result), "benchmarks/0/metrics");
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
        cmocka_unit_test(tables_fit_a_terminal),
        cmocka_unit_test(every_format_keeps_names_as_text),
        cmocka_unit_test(a_minimal_section_reads_everywhere),
        cmocka_unit_test(a_damaged_section_is_refused_by_name),
        cmocka_unit_test(only_measured_stalls_are_a_share_of_cycles),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
