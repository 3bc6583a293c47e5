/* Regions on many threads, and in great numbers. */
#include "support/shell.h"
#include "support/testing.h"

#include <stdlib.h>

/* The number that the scenario prints, if any, goes to `printed`. */
static json_t *play(const char *scenario, double *printed) {
    struct outcome outcome =
        shell_expecting(0, "TALLYHO_QUIET=1 TALLYHO_OUTPUT=r.json regions_threads %s", scenario);
    if (printed)
        *printed = strtod(outcome.out, NULL);
    return load_result("r.json");
}

static void each_thread_has_its_own_stack(void **state) {
    (void)state;
    json_t *result = play("side-by-side", NULL);
    assert_int_equal(number_at(result, "regions/work/calls"), 100000);
    assert_int_equal(number_at(result, "regions/work/counts/flops/value"), 300000);
    assert_null(at(result, "regions/work/parent"));
    assert_null(at(result, "regions/main/counts/flops"));
    assert_int_equal(json_array_size(at(result, "regions/main/threads")), 1);
    assert_int_equal(json_array_size(at(result, "regions/work/threads")), 4);
    assert_string_equal(text_at(result, "regions/work/threads/0/name"), "worker");
    double ticks = 0, product = 1;
    for (int i = 0; i < 4; i++) {
        ticks += number_atf(result, "regions/work/threads/%d/counts/ticks/value", i);
        product *= number_atf(result, "regions/work/threads/%d/calls", i) / 10000;
    }
    assert_int_equal(product, 1 * 2 * 3 * 4);
    assert_int_equal(ticks, number_at(result, "regions/work/counts/ticks/value"));
}

static void short_threads_are_all_counted_in_bounded_memory(void **state) {
    (void)state;
    double growth;
    json_t *result = play("short-threads", &growth);
    assert_in_range(json_array_size(at(result, "regions/request/threads")), 1, 300);
    const char *table = squeezed(shell_expecting(0, "tallyho report r.json").out);
    assert_contains(table, " region threads calls ");
    assert_contains(table, " request 2,000 2,000 ");
    assert_contains(table, " common 1,800 1,800 ");
    assert_contains(table, " rare 200 200 ");
#ifndef TALLYHO_SANITIZED /* a sanitizer keeps memory of its own for each thread */
    assert_true(growth < 256 * 1024);
#endif
}

static void an_open_region_on_a_shared_row_has_its_events(void **state) {
    (void)state;
    shell_expecting(0, "TALLYHO_EVENTS=page-faults regions_threads open-on-a-shared-row");
    json_t *result = load_result("open.json");
    assert_int_equal(number_at(result, "regions/faulting/open"), 1);
    assert_int_equal(number_at(result, "regions/faulting/threads/0/merged"), 21);
    assert_between(number_at(result, "regions/faulting/counts/page-faults/value"), 2100, 3000);
}

static void a_thread_takes_its_open_regions_with_it(void **state) {
    (void)state;
    json_t *result = play("thread-ends-inside", NULL);
    assert_int_equal(number_at(result, "regions/abandoned/calls"), 1);
    assert_null(at(result, "regions/abandoned/open"));
    assert_contains(text_at(result, "warnings/0"), "\"abandoned\" was left open");
}

static void clearing_reaches_running_sleeping_and_ended_threads(void **state) {
    (void)state;
    double ticks_since_clearing;
    json_t *result = play("clear", &ticks_since_clearing);
    assert_int_equal(json_array_size(at(result, "regions")), 2);
    assert_int_equal(number_at(result, "regions/churn/calls"), 100);
    assert_int_equal(number_at(result, "regions/lifetime/calls"), 2);
    assert_null(at(result, "warnings"));

    result = load_result("asleep.json");
    assert_int_equal(json_array_size(at(result, "regions")), 1);
    assert_int_equal(number_at(result, "regions/lifetime/open"), 2);
    assert_between(number_at(result, "regions/lifetime/counts/ticks/value"), 0,
                   2 * ticks_since_clearing);
}

static void memory_does_not_grow_with_calls(void **state) {
    (void)state;
    double growth;
    assert_int_equal(number_at(play("many-calls", &growth), "regions/often/calls"), 1001000);
#ifndef TALLYHO_SANITIZED
    assert_true(growth < 256 * 1024);
#endif
}

static void a_hundred_thousand_regions_keep_their_calls(void **state) {
    (void)state;
#ifdef TALLYHO_SANITIZED
    skip_because("their table takes too much memory under a sanitizer");
#endif
    const char *table = shell_expecting(0, "tallyho stat -- regions_threads many-regions").err;
    size_t rows = 0;
    for (const char *row = table; (row = strstr(row + 1, "\n  r"));) {
        char *rest;
        long number = strtol(row + 4, &rest, 10);
        if (rest == row + 4)
            continue;
        assert_int_equal(strtol(rest, NULL, 10), 1 + number % 3);
        rows++;
    }
    assert_int_equal(rows, 100000);
    assert_contains(squeezed(table), "\n total 199,999 ");
}

static void a_long_chain_of_regions_is_shown_in_order(void **state) {
    (void)state;
    const char *table = shell_expecting(0, "regions_threads long-chain").err;
    assert_int_equal(occurrences(table, " link"), 3000);
    assert_contains(table, "\n  link0 ");
    assert_contains(table, "\n      link2 ");
    assert_true(strstr(table, " link2998 ") < strstr(table, " link2999 "));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_thread_has_its_own_stack),
        cmocka_unit_test(short_threads_are_all_counted_in_bounded_memory),
        cmocka_unit_test(an_open_region_on_a_shared_row_has_its_events),
        cmocka_unit_test(a_thread_takes_its_open_regions_with_it),
        cmocka_unit_test(clearing_reaches_running_sleeping_and_ended_threads),
        cmocka_unit_test(memory_does_not_grow_with_calls),
        cmocka_unit_test(a_hundred_thousand_regions_keep_their_calls),
        cmocka_unit_test(a_long_chain_of_regions_is_shown_in_order),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
