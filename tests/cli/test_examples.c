/* The examples, which must work with and without a PMU. */
#include "support/shell.h"
#include "support/testing.h"

#include <stdlib.h>

static void hot_loop_gives_a_series(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(0, "hot_loop r.json");
    assert_contains(outcome.out, "c[0][0] = 290320\n"); /* the sum of the squares below 96 */
    assert_contains(squeezed(outcome.out), " multiply min 24 samples max ");
    assert_contains(squeezed(shell_expecting(0, "tallyho report -v r.json").out),
                    " multiply at instructions cycles l2-misses ticks");
    json_t *series = at(load_result("r.json"), "series/multiply");
    assert_int_equal(json_array_size(at(series, "time_ns")), 24);
    assert_int_equal(number_at(series, "dropped"), 0);
    assert_non_null(at(series, "counts/instructions/values/23"));
    assert_true(number_at(series, "counts/ticks/values/23") > 0);
}

/* The shell's trap shows that it was resumed. */
static void hot_loop_pauses_a_process(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(
        0, "sh -c 'trap \"touch resumed; exit\" CONT; touch ready; " AWAIT("false") "' & " AWAIT(
               "[ -e ready ]") "hot_loop --pause $! && wait $! && ls resumed");
    assert_contains(outcome.out, "c[0][0] = 290320\n");
    assert_contains(shell_expecting(1, "hot_loop --pause 99999999").err, "no such process");
}

/* A row of the product reads all of one matrix, which has 96 * 96 * 8 / 64 lines. */
static void hot_loop_recovers_from_pollution(void **state) {
    (void)state;
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer's own memory adds to the misses");
#endif
    shell_expecting(0, "TALLYHO_TRANSLATE=always TALLYHO_CACHE_MODEL=l2=512K/8 hot_loop r.json");
    json_t *misses = at(load_result("r.json"), "series/multiply/counts/l2-misses");
    if (json_object_get(misses, "reason"))
        skip_for_known_cause(text_at(misses, "reason"), NO_TRANSLATOR);
    json_int_t by_row[8] = {0};
    for (size_t i = 0; i < 24; i++)
        by_row[i / 3] += json_integer_value(json_array_get(at(misses, "values"), i));
    for (size_t row = 0; row < 8; row++)
        assert_in_range(by_row[row], row % 4 ? 0 : 1152, row % 4 ? 100 : 1400);
}

static void garbage_collector_times_each_pause(void **state) {
    (void)state;
    const char *row = shell_expecting(0, "garbage_collector").out;
    for (int number = 1; number <= 6; number++) {
        char *rest;
        row += strcspn(row, "\n");
        assert_int_equal(strtol(row, &rest, 10), number);
        assert_in_range(strtol(rest, &rest, 10), 1, 1 << 18);
        assert_true(strtod(rest, &rest) > 0);
        row = rest;
    }
    assert_contains(row, "\nl2-hits: ");
    assert_contains(row, "\nl2-accesses: ");
}

/* The sweep reads a heap of 4 MiB, which the cache cannot hold. */
static void garbage_collector_has_l2_figures_without_a_pmu(void **state) {
    (void)state;
    const char *out =
        shell_expecting(0,
                        "TALLYHO_TRANSLATE=always TALLYHO_CACHE_MODEL=l2=512K/8 garbage_collector")
            .out;
    if (strstr(out, "l2-hits: unavailable"))
        skip_for_known_cause(strstr(out, "l2-hits: unavailable"), NO_TRANSLATOR);
    assert_contains(out, "l2-hits: modelled");
    const char *row = out;
    for (int number = 1; number <= 6; number++) {
        double columns[5];
        row += strcspn(row, "\n");
        for (size_t i = 0; i < 5; i++)
            columns[i] = strtod(row, (char **)&row);
        assert_true(columns[3] > 0 && columns[4] - columns[3] >= (4096 - 512) * 1024 / 64.0);
    }
}

static void function_table_lists_each_routine(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(0, "TALLYHO_OUTPUT=r.json function_table 2");
    assert_contains(outcome.out, "squared residual: ");
    assert_true(strtod(strchr(outcome.out, ':') + 1, NULL) < 1e-9);
    assert_contains(outcome.err, "gflops");
    assert_contains(shell_expecting(0, "tallyho report -v r.json").out, "bytes-per-tick");
    json_t *result = load_result("r.json");
    assert_int_equal(number_at(result, "regions/solve/calls"), 2);
    assert_int_equal(number_at(result, "regions/gemv/calls"), 40);
    assert_int_equal(number_at(result, "regions/axpy/calls"), 80);
    assert_int_equal(number_at(result, "regions/dot/calls"), 82);
    assert_int_equal(number_at(result, "regions_total/counts/flops/value"),
                     40 * 2 * 256 * 256 + (80 + 82) * 2 * 256 + 2 * 2 * 64 * 64 * 64);
}

/* Going down the columns misses the cache at every step, and along the rows once in a line. */
static void address_histogram_blames_the_columns(void **state) {
    (void)state;
    struct outcome outcome = shell("TALLYHO_TRANSLATE=auto address_histogram");
    if (outcome.status == 1 && strstr(outcome.err, "cannot sample cpu-time"))
        skip_for_known_cause(outcome.err, PERF_DENIED);
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.out, " ms unprofiled\n");
    assert_contains(squeezed(outcome.out), "\naddress plain precise\n");
    unsigned long by_rows = 0, by_columns = 0;
    for (const char *row = outcome.out; (row = strstr(row, "by_")); row++)
        *(row[3] == 'r' ? &by_rows : &by_columns) += strtoul(strchr(row, ' '), NULL, 10);
    assert_true(by_columns > by_rows);
    if (strstr(outcome.out, "(modelled), exact")) {
        assert_contains(outcome.out, "period 1009:");
        assert_contains(outcome.out, "The columns agree");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hot_loop_gives_a_series),
        cmocka_unit_test(hot_loop_pauses_a_process),
        cmocka_unit_test(hot_loop_recovers_from_pollution),
        cmocka_unit_test(garbage_collector_times_each_pause),
        cmocka_unit_test(garbage_collector_has_l2_figures_without_a_pmu),
        cmocka_unit_test(function_table_lists_each_routine),
        cmocka_unit_test(address_histogram_blames_the_columns),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
