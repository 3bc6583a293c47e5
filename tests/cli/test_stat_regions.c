/* The regions of programs below `tallyho stat`, however those end. */
#include "support/shell.h"
#include "support/testing.h"

#include <signal.h>

static json_t *stat_of(int status, const char *arguments) {
    struct outcome outcome = shell_expecting(status, "tallyho stat -o r.json %s", arguments);
    assert_int_equal(occurrences(outcome.err, "tallyho: "), 1); /* no table but that of stat */
    return load_result("r.json");
}

static void regions_join_the_result(void **state) {
    (void)state;
    json_t *result = stat_of(0, "regions_life simple");
    assert_int_equal(number_at(result, "regions/simple/calls"), 3);
    assert_null(at(result, "regions/simple/counts/page-faults"));
    assert_null(at(result, "warnings"));
    assert_null(at(stat_of(0, "regions_life nothing"), "regions"));
}

static void named_events_reach_the_regions_of_a_child(void **state) {
    (void)state;
    json_t *result = stat_of(0, "-e page-faults regions_life fork-and-fault");
    assert_between(number_at(result, "regions/inner/counts/page-faults/value"), 1000, 1060);
    result = stat_of(0, "-e page-faults env TALLYHO_EVENTS= regions_life faults");
    assert_null(at(result, "regions/inner/counts/page-faults"));
}

static void a_count_that_one_process_lacks_is_unavailable(void **state) {
    (void)state;
    json_t *result =
        stat_of(0, "sh -c 'regions_life faults; TALLYHO_EVENTS=page-faults regions_life faults'");
    assert_int_equal(number_at(result, "regions/inner/calls"), 2);
    assert_true(json_is_null(at(result, "regions/inner/counts/page-faults/value")));
}

static void check_death(int status, const char *command) {
    json_t *result = stat_of(status, command);
    assert_int_equal(number_at(result, "regions/simple/calls"), 3);
    assert_int_equal(number_at(result, "regions/doomed/open"), 1);
    assert_int_equal(number_at(result, "regions/doomed/counts/flops/value"), 42);
    assert_between(number_at(result, "regions/doomed/counts/wall-time/value"), 19e6,
                   number_at(result, "counts/wall-time/value"));
    assert_null(at(result, "warnings"));
}

static void regions_survive_sudden_death(void **state) {
    (void)state;
    check_death(128 + SIGSEGV, "regions_life segfault");
    check_death(128 + SIGABRT, "regions_life abort");
    check_death(128 + SIGKILL, "regions_life kill");
    check_death(3, "regions_life _exit");
}

static void a_death_that_was_not_seen_is_owned_up_to(void **state) {
    (void)state;
    json_t *result = stat_of(0, "sh -c 'regions_life kill; true'");
    assert_int_equal(number_at(result, "regions/doomed/open"), 1);
    assert_contains(text_at(result, "warnings/0"), "only up to their thread's last probe");
}

static void regions_add_up_across_exec(void **state) {
    (void)state;
    json_t *result = stat_of(0, "regions_life exec");
    assert_int_equal(number_at(result, "regions/simple/calls"), 6);
    assert_int_equal(number_at(result, "regions/doomed/open"), 1);
}

static void regions_add_up_across_fork(void **state) {
    (void)state;
    json_t *result = stat_of(0, "regions_life fork");
    assert_int_equal(number_at(result, "regions/before/calls"), 1);
    assert_int_equal(number_at(result, "regions/across/calls"), 1);
    assert_int_equal(number_at(result, "regions/both/calls"), 7);
    assert_true(number_at(result, "regions/both/threads/0/pid") !=
                number_at(result, "regions/both/threads/1/pid"));
    assert_null(at(result, "warnings"));
}

static void regions_need_no_variable_or_descriptor(void **state) {
    (void)state;
    json_t *result = stat_of(0, "env -i \"$(command -v regions_life)\" simple");
    assert_int_equal(number_at(result, "regions/simple/calls"), 3);
    result = stat_of(0, "regions_life close-descriptors");
    assert_int_equal(json_array_size(at(result, "regions")), 2);
    assert_null(at(result, "warnings"));
}

static void grandchildren_and_orphans_are_summed(void **state) {
    (void)state;
    json_t *result =
        stat_of(0, "sh -c 'for i in 1 2 3 4; do sh -c \"regions_life simple; :\" & done; wait; "
                   "(regions_life simple &) | cat'");
    assert_int_equal(number_at(result, "regions/simple/calls"), 15);
}

static void the_nearest_stat_gets_the_regions(void **state) {
    (void)state;
    shell_expecting(0, "tallyho stat -o outer.json tallyho stat -o inner.json regions_life simple");
    assert_int_equal(number_at(load_result("inner.json"), "regions/simple/calls"), 3);
    assert_null(at(load_result("outer.json"), "regions"));
}

static void the_programs_own_file_is_still_saved(void **state) {
    (void)state;
    shell_expecting(0, "TALLYHO_OUTPUT=own.json tallyho stat regions_life simple");
    json_t *result = load_result("own.json");
    assert_int_equal(number_at(result, "regions/simple/calls"), 3);
    assert_null(at(result, "exit_status"));
}

static void a_scribbled_store_does_not_cost_the_result(void **state) {
    (void)state;
    int noticed = 0;
    for (int seed = 1; seed <= 60; seed++) {
        struct outcome outcome = shell_expecting(0,
                                                 "SEED=%d tallyho stat -e page-faults -o r.json "
                                                 "regions_life scribble && tallyho report r.json",
                                                 seed);
        noticed += strstr(outcome.err, "the regions are incomplete") != NULL;
        assert_true(number_at(load_result("r.json"), "counts/page-faults/value") >= 1300);
    }
    assert_true(noticed > 0);
}

static void the_probes_cpu_time_is_stated_and_makes_no_ratio(void **state) {
    (void)state;
    struct outcome outcome =
        shell_expecting(0, "tallyho stat -e cpu-time -o r.json function_table 1");
    json_t *result = load_result("r.json");
    assert_true(number_at(result, "probe_cost/inside/cpu-time/value") > 0);
    assert_contains(outcome.err, "s cpu-time");
    assert_non_null(at(result, "regions/dot/counts/cpu-time"));
    assert_null(at(result, "regions/dot/metrics/cpus-used"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_probes_cpu_time_is_stated_and_makes_no_ratio),
        cmocka_unit_test(regions_join_the_result),
        cmocka_unit_test(named_events_reach_the_regions_of_a_child),
        cmocka_unit_test(a_count_that_one_process_lacks_is_unavailable),
        cmocka_unit_test(regions_survive_sudden_death),
        cmocka_unit_test(a_death_that_was_not_seen_is_owned_up_to),
        cmocka_unit_test(regions_add_up_across_exec),
        cmocka_unit_test(regions_add_up_across_fork),
        cmocka_unit_test(regions_need_no_variable_or_descriptor),
        cmocka_unit_test(grandchildren_and_orphans_are_summed),
        cmocka_unit_test(the_nearest_stat_gets_the_regions),
        cmocka_unit_test(the_programs_own_file_is_still_saved),
        cmocka_unit_test(a_scribbled_store_does_not_cost_the_result),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
