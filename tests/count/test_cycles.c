/* Cycles and rates without a PMU, natively and under translation, against work of known cycles. */
#include "support/retry.h"
#include "support/sets.h"
#include "support/shell.h"
#include "support/translation.h"

#include <stdlib.h>

#define CHAIN_CYCLES 600e6

static void need_real_cycles(void) {
#if !defined(__x86_64__)
    skip_because("the work of known cycles is for x86-64");
#elif defined(TALLYHO_SANITIZED)
    skip_because("a sanitizer adds cycles of its own");
#endif
}

static json_t *stat_of(const char *arguments) {
    shell_expecting(0, "tallyho stat -o r.json %s", arguments);
    return load_result("r.json");
}

static json_t *assert_truth(const char *arguments, const char *path, double truth) {
    json_t *result = stat_of(arguments);
    assert_near(number_at(result, path), truth, 0.15);
    return result;
}

static void assert_withheld(json_t *owner) {
    assert_true(json_is_null(at(owner, "counts/cycles/value")));
    assert_string_equal(text_at(owner, "counts/cycles/source"), "unavailable");
    assert_contains(text_at(owner, "counts/cycles/reason"), "tallyho stat -r");
    assert_null(at(owner, "metrics/ipc"));
    assert_null(at(owner, "metrics/gflops"));
    assert_null(at(owner, "metrics/percent-of-peak"));
    assert_true(json_is_true(at(owner, "counts/wall-time/under_translation")));
    assert_true(number_at(owner, "counts/wall-time/value") > 0);
}

TEST(cycles_go_by_the_cores_own_clock) {
    need_real_cycles();
    assert_truth("--translate never -e cycles known_cycles chain", "counts/cycles/value",
                 CHAIN_CYCLES);
}

TEST(cycles_leave_out_the_kernel_unless_asked) {
    json_t *result = stat_of("--translate never -e cycles,cycles:k,cycles:uk known_cycles kernel");
    if (strcmp(text_at(result, "counts/cycles/source"), "estimated") != 0)
        skip_because("hardware counts cycles here");
    double user = number_at(result, "counts/cycles/value");
    double both = number_at(result, "counts/cycles:uk/value");
    assert_between(user, 1, both / 3);
    assert_near(user + number_at(result, "counts/cycles:k/value"), both, 0.001);
}

TEST(a_long_translated_run_shows_its_native_cycles_and_rates) {
    need_real_cycles();
    need_translated_commands();
    json_t *result = assert_truth("--translate always -e @ipc,flops known_cycles chain",
                                  "counts/cycles/value", CHAIN_CYCLES);
    assert_true(json_is_true(at(result, "counts/cycles/under_translation")));
    assert_true(json_is_true(at(result, "metrics/ipc/under_translation")));
    assert_near(number_at(result, "metrics/ipc/value"), 62.0 / 60, 0.2);
    assert_near(number_at(result, "metrics/flops-per-cycle/value"), 2.0 / 3, 0.2);
}

TEST(a_run_that_is_mostly_ours_shows_none) {
    need_real_cycles();
    need_translated_commands();
    assert_withheld(stat_of("--translate always -e @ipc,flops known_cycles brief"));
    assert_withheld(stat_of("--translate always -e @ipc known_cycles tight"));
    const char *table =
        shell_expecting(
            0, "tallyho profile -v --translate always -e flops -o r.json known_cycles brief")
            .err;
    assert_contains(squeezed(table), "stat -r");
    assert_null(at(load_result("r.json"), "metrics/gflops"));
}

TEST(intervals_withhold_as_the_total_does) {
    need_real_cycles();
    need_translated_commands();
    json_t *series = at(stat_of("--translate always -I 1h known_cycles brief"), "series/interval");
    assert_true(json_is_null(at(series, "counts/cycles/values/0")));
    assert_null(at(series, "metrics/ipc"));
}

TEST(the_remedy_is_given_once) {
    need_real_cycles();
    need_translated_commands();
    const char *table = squeezed(shell("tallyho stat --translate always known_cycles brief").err);
    assert_contains(table, "TALLYHO_TRANSLATE=never");
    assert_null(strstr(strstr(table, "TALLYHO_TRANSLATE=never") + 1, "TALLYHO_TRANSLATE=never"));
}

TEST(each_region_is_judged_by_itself) {
    need_real_cycles();
    need_translated_commands();
    json_t *result = assert_truth("--translate always -e @ipc known_cycles regions",
                                  "regions/long/counts/cycles/value", CHAIN_CYCLES);
    assert_withheld(at(result, "regions/tiny"));
    result = stat_of("--translate always known_cycles regions");
    assert_null(at(result, "regions/tiny/metrics/gflops"));
}

/* `least` is a share of the true mean. */
static void assert_true_stretches(const char *settings, const char *scene, double least) {
    char *rest;
    double mean =
        strtod(shell_expecting(0, "TALLYHO_TRANSLATE=auto %s known_cycles %s", settings, scene).out,
               &rest);
    assert_between(mean, least * 60000, 1.15 * 60000);
    assert_between(strtod(rest, NULL), 0, 19);
}

TEST(a_sets_short_stretches_are_true_after_time_in_the_kernel) {
    need_real_cycles();
    assert_true_stretches("", "native-set", 0.85);
}

/* The estimate takes off the likely time of the code that logs for the model, up to a quarter here.
 * But that code is free beside a chain of multiplications, so the estimate is low by as much. */
TEST(a_set_gets_its_estimate_under_a_model_too) {
    need_real_cycles();
    need_translator();
    assert_true_stretches("TALLYHO_CACHE_MODEL=l1i=32K/8", "modelled-set", 0.6);
}

TEST(a_program_that_translates_itself_gets_the_marks) {
    need_translator();
#define OWN_SET "sh -c 'TALLYHO_TRANSLATE=auto known_cycles own-set; true'"
    assert_withheld(stat_of("--translate never -e cycles " OWN_SET));
    assert_withheld(stat_of("--translate never -e cycles -r 2 " OWN_SET));
    assert_null(
        at(stat_of("--translate never known_cycles brief"), "counts/wall-time/under_translation"));
}

TEST(a_program_may_deny_itself_the_time_stamp_counter) {
    need_real_cycles();
    need_translated_commands();
    json_t *result = stat_of("--translate always -e @ipc known_cycles no-counter");
    assert_near(number_at(result, "counts/instructions/value"), 620e6, 0.05);
    assert_withheld(result);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        retried_test(cycles_go_by_the_cores_own_clock),
        retried_test(cycles_leave_out_the_kernel_unless_asked),
        retried_test(a_long_translated_run_shows_its_native_cycles_and_rates),
        retried_test(a_run_that_is_mostly_ours_shows_none),
        cmocka_unit_test(intervals_withhold_as_the_total_does),
        cmocka_unit_test(the_remedy_is_given_once),
        retried_test(each_region_is_judged_by_itself),
        retried_test(a_sets_short_stretches_are_true_after_time_in_the_kernel),
        retried_test(a_set_gets_its_estimate_under_a_model_too),
        cmocka_unit_test(a_program_that_translates_itself_gets_the_marks),
        cmocka_unit_test(a_program_may_deny_itself_the_time_stamp_counter),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
