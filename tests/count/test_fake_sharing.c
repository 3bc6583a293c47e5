/* More events than counters, on the simulated PMU. */
#include "fake/fake.h"

#include <errno.h>

/* Raw event number N happens N times in a nanosecond. */
static uint64_t own_number(uint64_t config) {
    return config;
}

static const struct fake_core core = {.counters = 2, .raw_rate = own_number};

static tallyho_counters *open_user(const char *events) {
    return open_set_by(events, TALLYHO_READ_USER);
}

static void take_turns(int turns, uint64_t ns) {
    for (int i = 0; i < turns; i++) {
        fake_run(ns);
        fake_rotate();
    }
}

TEST(shared_counters_are_scaled_and_say_so) {
    for (int way = 0; way < 3; way++) {
        fake_boot(&core, NULL);
        fake.has_no_user_time = way == 1;
        tallyho_counters *counters =
            open_set_by("r1,r2,r3,r4,r5,r6", way == 2 ? TALLYHO_READ_SYSCALL : TALLYHO_READ_USER);
        take_turns(9, MS);
        for (size_t i = 0; i < 6; i++) {
            assert_int_equal(total_of(counters, i), (i + 1) * 9 * MS);
            assert_near(info_of(counters, i).coverage, 1.0 / 3, 1e-9);
        }
        tallyho_counters_close(counters);
    }
}

TEST(an_event_that_has_not_run_is_unavailable_and_not_zero) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_user("r1,r2,r3");
    fake_run(MS);
    assert_int_equal(total_of(counters, 0), MS);
    assert_int_equal(total_of(counters, 2), TALLYHO_UNAVAILABLE);
    assert_contains(info_of(counters, 2).note, "never had a turn");
    fake_rotate();
    fake_run(MS);
    assert_int_equal(total_of(counters, 2), 3 * 2 * MS);
    tallyho_counters_close(counters);
}

TEST(scaling_a_day_of_counts_does_not_overflow) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_user("r1,r2,r3,r4");
    const uint64_t hour_ns = UINT64_C(3600000) * MS;
    uint64_t values[4];
    take_turns(24, hour_ns);
    assert_ok(tallyho_counters_difference(counters, values));
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(values[i], (i + 1) * 24 * hour_ns);
    tallyho_counters_close(counters);
}

/* After a long time with the PMU to itself, a counter loses it for half of a short time. */
static void check_late_shortage(bool has_no_user_time) {
    fake_boot(&core, NULL);
    fake.has_no_user_time = has_no_user_time;
    tallyho_counters *counters = open_user("r1");
    uint64_t value;
    fake.reads = 0;
    fake_run(UINT64_C(1000) * MS);
    assert_ok(tallyho_counters_difference(counters, &value));
    assert_int_equal(total_of(counters, 0), 1000 * MS);
    assert_int_equal(fake.reads, 0);

    fake.speed = 10;
    fake.held = 2;
    fake_switch();
    fake_run(5 * MS);
    fake.held = 0;
    fake_switch();
    fake_run(5 * MS);
    assert_ok(tallyho_counters_difference(counters, &value));
    assert_int_equal(value, 100 * MS);
    assert_int_equal(total_of(counters, 0), 1100 * MS);

    /* Our own clock is not trusted for long. */
    fake.reads = 0;
    fake_run(UINT64_C(2000) * MS);
    assert_ok(tallyho_counters_difference(counters, &value));
    assert_int_equal(fake.reads, has_no_user_time);
    tallyho_counters_close(counters);
}

TEST(the_times_of_a_page_are_brought_up_to_date) {
    check_late_shortage(false);
}

TEST(so_are_those_of_a_page_that_cannot_tell_the_time) {
    check_late_shortage(true);
}

TEST(totals_never_fall) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_user("r1,r2,r3,r4");
    uint64_t last[4] = {0}, now[4], truth = 0, random = 1;
    for (int step = 0; step < 2000; step++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        fake.speed = random >> 62 ? 1 : 20;
        fake_run(MS / 4);
        truth += fake.speed * MS / 4;
        if (step % 3 == 2)
            fake_rotate();
        assert_ok(tallyho_counters_read(counters, now));
        for (size_t i = 0; i < 4 && step > 3; i++) {
            assert_in_range(now[i], last[i], TALLYHO_UNAVAILABLE - 1);
            last[i] = now[i];
        }
    }
    for (size_t i = 0; i < 4; i++)
        assert_near(last[i], (i + 1) * truth, 0.1);
    tallyho_counters_close(counters);
}

static void run_briefly(void) {
    fake_run(1);
}

static void run_at_the_next(void) {
    fake.before_rdpmc = run_briefly;
}

TEST(hits_do_not_fall_when_misses_come_between_the_two_reads) {
    static const struct fake_core zen3 = {{VENDOR_AMD, 0x19, 1, "cpu"}, 6, own_number};
    enum { ACCESS_RATE = 0xff64, MISS_RATE = 0x0964 };
    fake_boot(&zen3, NULL);
    tallyho_counters *counters = open_user("l2-hits");
    fake_run(100);
    assert_int_equal(total_of(counters, 0), 100 * (ACCESS_RATE - MISS_RATE));
    fake.before_rdpmc = run_at_the_next;
    assert_int_equal(total_of(counters, 0), 100 * (ACCESS_RATE - MISS_RATE));
    assert_int_equal(total_of(counters, 0), 101 * (ACCESS_RATE - MISS_RATE));
    tallyho_counters_close(counters);
}

TEST(running_above_enabled_scales_nothing_down) {
    for (tallyho_read_method way = TALLYHO_READ_USER; way <= TALLYHO_READ_SYSCALL; way++) {
        fake_boot(&core, NULL);
        tallyho_counters *counters = open_set_by("r5", way);
        fake.extra_ns = 300;
        fake_switch();
        fake_run(1000);
        assert_int_equal(total_of(counters, 0), 5000);
        assert_true(info_of(counters, 0).coverage == 1);
        tallyho_counters_close(counters);
    }
}

TEST(a_group_one_too_large_for_the_watchdog_is_split) {
    fake_boot(&core, NULL);
    fake.held = 1;
    tallyho_counters *counters = open_user("r1,r2");
    take_turns(4, MS);
    assert_int_equal(total_of(counters, 0), 4 * MS);
    assert_int_equal(total_of(counters, 1), 8 * MS);
    tallyho_counters_close(counters);
}

TEST(an_event_asked_for_twice_takes_one_counter) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_user("r1,r2,r1,R2");
    fake_run(10);
    assert_int_equal(fake.open_count, 2);
    assert_int_equal(total_of(counters, 3), 20);
    tallyho_counters_close(counters);
}

TEST(a_pmu_that_others_hold_is_named_as_the_cause) {
    fake_boot(&core, NULL);
    fake.held = 2;
    assert_unavailable("instructions", "nmi_watchdog=0");
    fake.held = 0;
    fake.open_error = EBUSY;
    assert_unavailable("instructions", "another program holds the PMU");
    fake.open_error = EMFILE;
    assert_unavailable("instructions", "ulimit -n");
    assert_int_equal(fake.open_count, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shared_counters_are_scaled_and_say_so),
        cmocka_unit_test(an_event_that_has_not_run_is_unavailable_and_not_zero),
        cmocka_unit_test(scaling_a_day_of_counts_does_not_overflow),
        cmocka_unit_test(the_times_of_a_page_are_brought_up_to_date),
        cmocka_unit_test(so_are_those_of_a_page_that_cannot_tell_the_time),
        cmocka_unit_test(totals_never_fall),
        cmocka_unit_test(hits_do_not_fall_when_misses_come_between_the_two_reads),
        cmocka_unit_test(running_above_enabled_scales_nothing_down),
        cmocka_unit_test(a_group_one_too_large_for_the_watchdog_is_split),
        cmocka_unit_test(an_event_asked_for_twice_takes_one_counter),
        cmocka_unit_test(a_pmu_that_others_hold_is_named_as_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
