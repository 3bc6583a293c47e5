/* How `tallyho profile` treats its options and its command. */
#include "support/profiling.h"
#include "support/seccomp.h"

#include <signal.h>

static void assert_refused(const char *options, const char *message) {
    struct outcome outcome = shell_expecting(125, "tallyho profile %s -- echo ran", options);
    assert_contains(outcome.err, message);
    assert_string_equal(outcome.out, "");
}

TEST(bad_options_give_125_and_run_nothing) {
    static const char *const cases[][2] = {
        {"--period 0", "at least 1"},
        {"--period -5", "at least 1"},
        {"--period 0.1ns", "at least 1 ns"},
        {"--period many", "not a whole number"},
        {"--period ''", "not a whole number"},
        {"--period 1.5", "not a whole number"},
        {"--period 1,000", "not a whole number"},
        {"--period nan", "not a whole number"},
        {"--period 9223372036854775808", "beyond the kernel's limit"},
        {"--period 99999999999999999999999", "beyond the kernel's limit"},
        {"-e page-faults --period 1ms", "not a time"},
        {"-e cycles,branches", "one event"},
        {"-e cycles -e branches", "count them all with --exact"},
        {"-e @dcache", "such as l1d-misses"},
        {"-e instrucions", "\"instructions\""},
        {"-e max-rss", "sample page-faults"},
        {"-e ticks", "sample cpu-time"},
        {"-e no_such_pmu/x/", "no PMU of that name"},
        {"--attribution exact", "best, plain or both"},
        {"--perod 5", "--period"},
        {"-p 2147483647", "no process"},
        {"-o no/such/folder", "no/such/folder"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(cases[i][0], cases[i][1]);
    assert_contains(shell_expecting(125, "tallyho profile").err, "needs a command");
    assert_contains(shell_expecting(0, "tallyho profile --help").out, "--period");
}

TEST(a_period_that_the_timer_cannot_keep_is_refused) {
    need_sampling();
    assert_refused("-e cpu-time --period 9999", "give at least");
    assert_refused("-e cycles --period 100", "give at least");
}

TEST(a_time_may_be_spelled_in_any_way) {
    need_sampling();
    static const char *const spellings[] = {"2500000", "2.5e6",    "2500us",  "2.5ms",
                                            "2.5 MS",  " 2500µs ", "0.0025s", "2500000ns"};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        shell_expecting(0, "tallyho profile -e cpu-time --period '%s' -o r.json true",
                        spellings[i]);
        assert_int_equal(number_at(load_result("r.json"), "profile/period"), 2500000);
    }
    assert_string_equal(text_at(profile_of("--period 1ms true"), "profile/event"), "cpu-time");
}

TEST(a_run_too_short_for_a_sample_says_so) {
    need_sampling();
    struct outcome outcome = shell_expecting(
        0, "tallyho profile -e cpu-time --period 9223372036854775807 -o r.json true");
    assert_contains(outcome.err, "too short");
    assert_int_equal(number_at(load_result("r.json"), "profile/samples"), 0);
}

TEST(status_and_streams_are_the_commands) {
    need_sampling();
    struct outcome outcome =
        shell_expecting(42, "echo input | tallyho profile sh -c 'cat; exit 42'");
    assert_string_equal(outcome.out, "input\n");
    assert_contains(outcome.err, "(exit status 42)");
    assert_contains(shell_expecting(127, "tallyho profile ./absent").err, "cannot run");
    shell_expecting(126, "tallyho profile /");
    shell_expecting(0, "probe='ls /proc/self/fd; ulimit -a'; sh -c \"$probe\" >alone; "
                       "tallyho profile sh -c \"$probe\" >measured; cmp alone measured");
}

TEST(a_crash_or_a_signal_still_gives_the_profile) {
    need_sampling();
    shell_expecting(128 + SIGSEGV, "tallyho profile -e page-faults -o r.json profile_scenes crash");
    assert_true(samples_in(load_result("r.json"), "in_main") >= 100);
    static const int signals[] = {SIGINT, SIGTERM};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        struct outcome outcome = shell_expecting(
            128 + signals[i],
            "rm -f ready; tallyho profile -e page-faults profile_scenes hang & " AWAIT(
                "[ -e ready ]") "kill -%d $!; wait $!",
            signals[i]);
        assert_contains(outcome.err, "in_main");
    }
}

static void profile_under_filter(void *unused) {
    (void)unused;
    filter_perf_event(SECCOMP_RET_ERRNO | EPERM);
    assert_refused("", "a seccomp filter blocks perf_event_open");
#ifdef __x86_64__
    assert_refused("-e cycles", "-e instructions");
#endif
}

TEST(a_denial_gives_the_remedies) {
    need_seccomp();
    in_child(profile_under_filter, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_options_give_125_and_run_nothing),
        cmocka_unit_test(a_period_that_the_timer_cannot_keep_is_refused),
        cmocka_unit_test(a_time_may_be_spelled_in_any_way),
        cmocka_unit_test(a_run_too_short_for_a_sample_says_so),
        cmocka_unit_test(status_and_streams_are_the_commands),
        cmocka_unit_test(a_crash_or_a_signal_still_gives_the_profile),
        cmocka_unit_test(a_denial_gives_the_remedies),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
