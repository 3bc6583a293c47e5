/* Where `tallyho profile` puts the samples of the kernel's events. Page faults are exact, so they
 * stand in for any event in the tests of threads, processes and libraries. */
#include "support/profiling.h"
#include "support/retry.h"

#include <stdbool.h>
#include <unistd.h>

/* A function also faults on its own code and stack, a few times in each thread. */
static void assert_faults(json_t *result, const char *function, int faults, int threads) {
    assert_between(samples_in(result, function), faults, faults + 4 * threads);
}

/* The timer misses what the note owns up to. */
static void assert_time_adds_up(json_t *result) {
    double share = sampled_count(result) / whole_count(result);
    assert_between(share, 0.5, 1.01);
    if (share < 0.97)
        assert_contains(note_of(result), "of the count has no samples");
}

TEST(cpu_time_reads_three_to_one) {
    need_sampling();
    json_t *result = profile_of("-e cpu-time profile_ratio spin 1000000 200");
    assert_true(number_at(result, "profile/period") >= 250000);
    assert_string_equal(text_at(result, "profile/source"), "kernel");
    assert_string_equal(text_at(result, "profile/functions/0/module"), "profile_ratio");
    assert_three_to_one(result, 0.2);
    assert_time_adds_up(result);
    assert_true(number_at(result, "counts/max-rss/value") > 0);
}

TEST(cycles_come_from_the_pmu_or_are_called_estimates) {
    need_sampling();
    json_t *result = profile_of("-e cycles profile_ratio spin 1000000 100");
    bool has_pmu = strcmp(text_at(result, "profile/source"), "hardware") == 0;
    assert_string_equal(text_at(result, "counts/cycles/source"),
                        has_pmu ? "hardware" : "estimated");
    if (!has_pmu) {
        assert_string_equal(text_at(result, "profile/source"), "estimated");
        assert_contains(note_of(result), "user time at ");
    }
    assert_string_equal(text_at(result, "profile/functions/0/name"), "heavy");
    assert_time_adds_up(result);
    assert_string_equal(text_at(profile_of("true"), "profile/event"),
                        has_pmu ? "cycles" : "cpu-time");
}

TEST(every_fault_is_a_sample) {
    need_sampling();
    json_t *result = profile_of("-e page-faults profile_ratio faults 100 10");
    assert_string_equal(text_at(result, "profile/attribution"), "exact");
    assert_faults(result, "heavy", 3000, 1);
    assert_faults(result, "light", 1000, 1);
    assert_int_equal(sampled_count(result), whole_count(result));
}

TEST(a_period_takes_every_nth) {
    need_sampling();
    json_t *result = profile_of("-e page-faults --period 7 profile_ratio faults 1400");
    assert_three_to_one(result, 0.05);
    assert_between(whole_count(result) - sampled_count(result), 0,
                   6 * sysconf(_SC_NPROCESSORS_ONLN));
}

TEST(threads_children_and_what_they_exec_are_sampled) {
    need_sampling();
    json_t *result = profile_of("-e page-faults sh -c 'profile_scenes family; true'");
    assert_faults(result, "in_main", 100, 1);
    assert_faults(result, "in_thread", 300, 3);
    assert_faults(result, "in_child", 200, 2);
    assert_faults(result, "after_exec", 200, 2);
    assert_null(at(result, "profile/modules/[unknown]"));
    assert_int_equal(sampled_count(result), whole_count(result));
}

TEST(libraries_that_take_turns_at_one_address_keep_their_own_samples) {
    need_sampling();
    json_t *result = profile_of("-e page-faults profile_scenes plugins");
    assert_faults(result, "plugin_one", 300, 10);
    assert_faults(result, "plugin_two", 100, 10);
    assert_string_equal(text_at(result, "profile/functions/plugin_two/module"),
                        "libprofile_two.so");
}

TEST(faults_name_their_data) {
    need_sampling();
    json_t *result = profile_of("-e page-faults profile_scenes data");
    assert_int_equal(number_at(result, "profile/data/big_table/samples"), 300);
    assert_int_equal(number_at(result, "profile/data/small_table/samples"), 100);
    assert_true(number_at(result, "profile/data/[stack]/samples") >= 17);
}

TEST(stacks_need_no_frame_pointers) {
    need_sampling();
    json_t *result = profile_of("-g -e page-faults profile_scenes stacks");
    if (number_at(result, "profile/lost") > 0 &&
        json_integer_value(at(result, "profile/functions/leaf/samples")) < 40)
        skip_because("the rings here are too small for a stack at every fault");
    assert_faults(result, "leaf", 40, 1);
    assert_between(number_at(result, "profile/functions/by_left/inclusive_samples"), 30, 38);
    assert_between(number_at(result, "profile/functions/by_right/inclusive_samples"), 10, 18);
    assert_true(number_at(result, "profile/functions/main/inclusive_samples") >= 40);
}

TEST(stacks_of_cpu_time_reach_main) {
    need_sampling();
    json_t *result = profile_of("-g -e cpu-time profile_ratio spin 1000000 50");
    assert_true(number_at(result, "profile/functions/main/inclusive_samples") >=
                samples_in(result, "heavy") + samples_in(result, "light"));
}

TEST(time_in_the_kernel_is_a_row_or_a_note) {
    need_sampling();
    json_t *result = profile_of("-e cpu-time profile_scenes kernel");
    if (strstr(note_of(result), "time in the kernel")) {
        assert_null(at(result, "profile/modules/[kernel]"));
        return;
    }
    assert_string_equal(text_at(result, "profile/functions/0/module"), "[kernel]");
    assert_true(number_at(result, "profile/functions/0/samples") >
                number_at(result, "profile/samples") / 2);
    assert_time_adds_up(result);
}

TEST(switches_are_put_where_the_thread_entered_the_kernel) {
    need_sampling();
    struct outcome outcome =
        shell("tallyho profile -g -e context-switches -o r.json profile_scenes sleeps");
    if (strstr(outcome.err, "perf_event_paranoid"))
        skip_because("context switches happen in the kernel, which we may not sample");
    assert_true(number_at(load_result("r.json"), "profile/functions/sleeps/inclusive_samples") >=
                20);
    assert_null(
        at(profile_of("-e context-switches profile_scenes sleeps"), "profile/modules/[kernel]"));
}

/* The command that closes the gate runs only once tallyho has attached. */
TEST(attaching_covers_old_threads_and_children_and_new_ones) {
    need_sampling();
    shell_expecting(
        0,
        "rm -f gate ready; mkfifo gate; { profile_scenes waiting & echo $! >pid; wait; : >done; } "
        "& "
        "sleep 60 >gate & echo $! >keeper; " AWAIT(
            "[ -e ready ] && [ -s pid ]") "tallyho profile -e page-faults -o r.json -p $(cat pid) "
                                          "sh -c 'kill $(cat keeper); " AWAIT("[ -e done ]") "'");
    json_t *result = load_result("r.json");
    assert_faults(result, "in_old_thread", 100, 1);
    assert_faults(result, "in_old_child", 100, 1);
    assert_faults(result, "in_thread", 100, 1);
    assert_int_equal(sampled_count(result), whole_count(result));
}

TEST(lost_samples_are_counted_to_the_last) {
    need_sampling();
    struct outcome outcome = shell_expecting(
        0, "tallyho profile -g -e page-faults -o r.json profile_scenes flood; exit $?");
    json_t *result = load_result("r.json");
    if (number_at(result, "profile/lost") == 0 && strstr(note_of(result), "has no samples"))
        skip_because("before Linux 6.0 the kernel does not tell of the last samples that it lost");
    assert_true(number_at(result, "profile/lost") > 1000);
    assert_contains(outcome.err, "lost");
    assert_int_equal(sampled_count(result), whole_count(result));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        retried_test(cpu_time_reads_three_to_one),
        retried_test(cycles_come_from_the_pmu_or_are_called_estimates),
        cmocka_unit_test(every_fault_is_a_sample),
        cmocka_unit_test(a_period_takes_every_nth),
        cmocka_unit_test(threads_children_and_what_they_exec_are_sampled),
        cmocka_unit_test(libraries_that_take_turns_at_one_address_keep_their_own_samples),
        cmocka_unit_test(faults_name_their_data),
        cmocka_unit_test(stacks_need_no_frame_pointers),
        retried_test(stacks_of_cpu_time_reach_main),
        retried_test(time_in_the_kernel_is_a_row_or_a_note),
        cmocka_unit_test(switches_are_put_where_the_thread_entered_the_kernel),
        cmocka_unit_test(attaching_covers_old_threads_and_children_and_new_ones),
        cmocka_unit_test(lost_samples_are_counted_to_the_last),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
