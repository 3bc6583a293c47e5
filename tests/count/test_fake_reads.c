/* Reading a counter by rdpmc and by read(2), on the simulated PMU. */
#include "count/sources/perf/group.h"
#include "fake/fake.h"

#include <errno.h>

static const struct fake_core core = {.counters = 4};

static tallyho_counters *open_user(const char *events) {
    return open_set_by(events, TALLYHO_READ_USER);
}

static void assert_totals(tallyho_counters *counters, uint64_t ns) {
    uint64_t values[2];
    assert_ok(tallyho_counters_read(counters, values));
    assert_int_equal(values[0], INSTRUCTION_RATE * ns);
    assert_int_equal(values[1], CYCLE_RATE * ns);
}

TEST(a_read_is_one_rdpmc_an_event_and_no_system_call) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_user("instructions,cycles");
    fake_run(10);
    assert_totals(counters, 10);
    fake.rdpmcs = fake.reads = 0;
    fake_run(5);
    assert_totals(counters, 15);
    assert_int_equal(fake.rdpmcs, 2);
    assert_int_equal(fake.reads, 0);
    tallyho_counters_close(counters);
    assert_int_equal(fake.open_count, 0);
}

TEST(a_switch_inside_the_general_read_is_retried) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_user("instructions,cycles");
    uint64_t values[2];
    fake_run(100);
    fake.reads = 0;
    fake.before_rdpmc = fake_switch;
    assert_ok(tallyho_counters_difference(counters, values));
    assert_null(fake.before_rdpmc);
    assert_int_equal(values[0], 100 * INSTRUCTION_RATE);
    assert_int_equal(values[1], 100 * CYCLE_RATE);
    assert_int_equal(fake.reads, 0);
    tallyho_counters_close(counters);
}

static void switch_at_the_next(void) {
    fake.before_rdpmc = fake_switch;
}

TEST(a_switch_before_or_inside_a_shortcut_is_noticed) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_user("instructions,cycles");
    void (*const hooks[])(void) = {fake_switch, switch_at_the_next, NULL};
    for (size_t i = 0; i < LENGTH(hooks); i++) {
        assert_totals(counters, 100 * i);
        assert_contains(dump_of(counters), "straight from registers");
        fake_run(100);
        fake.before_rdpmc = hooks[i];
        if (!hooks[i])
            fake_switch();
        assert_totals(counters, 100 * (i + 1));
        assert_null(fake.before_rdpmc);
    }
    tallyho_counters_close(counters);
}

TEST(a_register_that_wraps_past_zero_goes_on_counting) {
    fake_boot(&core, NULL);
    fake.period = 1000;
    tallyho_counters *counters = open_user("instructions,cycles");
    for (uint64_t ns = 100; ns <= 1000; ns += 100) {
        fake_run(100);
        assert_totals(counters, ns);
    }
    tallyho_counters_close(counters);
}

TEST(totals_grow_past_the_width_of_the_register) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_user("instructions,cycles");
    const uint64_t step = UINT64_C(1) << 46;
    for (uint64_t i = 1; i <= 20; i++) {
        fake_run(step);
        assert_totals(counters, i * step);
        fake_switch();
    }
    tallyho_counters_close(counters);
}

TEST(index_zero_means_read_2_and_both_ways_agree) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_user("instructions,cycles");
    fake_run(10);
    assert_totals(counters, 10);
    fake.has_no_user_reads = true;
    fake_switch();
    fake.rdpmcs = 0;
    fake_run(10);
    assert_totals(counters, 20);
    assert_int_equal(fake.rdpmcs, 0);
    tallyho_counters_close(counters);
}

TEST(a_page_that_cannot_be_mapped_means_read_2) {
    fake_boot(&core, NULL);
    fake.cannot_map = true;
    tallyho_counters *counters = open_user("instructions,cycles");
    fake_run(10);
    assert_totals(counters, 10);
    assert_int_equal(fake.rdpmcs, 0);
    tallyho_counters_close(counters);
}

TEST(a_short_read_is_an_error_and_not_a_count) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_set_by("instructions,cycles", TALLYHO_READ_SYSCALL);
    uint64_t values[2];
    fake.reads_short = true;
    assert_int_equal(tallyho_counters_read(counters, values), -ENODATA);
    assert_contains(tallyho_error(), "taken them off the PMU");
    assert_contains(dump_of(counters), "failure: ");
    tallyho_counters_close(counters);
}

/* The choice is made once in a process. */
static void check_choice(void *rdpmc_ticks) {
    fake.rdpmc_ticks = *(uint64_t *)rdpmc_ticks;
    tallyho_counters *counters = open_set("instructions,cycles");
    fake.rdpmcs = fake.reads = 0;
    fake_run(10);
    assert_totals(counters, 10);
    assert_int_equal(fake.reads, 2 * fake.rdpmc_ticks > fake.read_ticks);
    assert_int_equal(fake.rdpmcs == 0, fake.reads);
}

TEST(the_cheaper_way_to_read_the_whole_group_is_chosen) {
    fake_boot(&core, NULL);
    uint64_t costs[] = {20, 300, 5000};
    for (size_t i = 0; i < LENGTH(costs); i++)
        in_child(check_choice, &costs[i]);
}

TEST(stop_frees_the_hardware_and_start_goes_on) {
    fake_boot(&core, NULL);
    tallyho_counters *counters = open_user("instructions,cycles");
    fake_run(10);
    assert_totals(counters, 10);
    assert_ok(tallyho_counters_stop(counters));
    tallyho_counters *other = open_user("r1,r2,r3,r4");
    fake_run(1000);
    assert_totals(counters, 10);
    assert_int_equal(total_of(other, 3), 1000);
    tallyho_counters_close(other);
    assert_ok(tallyho_counters_start(counters));
    fake_run(5);
    assert_totals(counters, 15);
    assert_ok(tallyho_counters_reset(counters));
    fake_run(7);
    assert_totals(counters, 7);
    tallyho_counters_close(counters);
}

TEST(the_age_of_a_page_follows_the_kernels_formula) {
    struct perf_event_mmap_page page = {.time_mult = 3 << 29, .time_shift = 31};
    uint64_t before = th_counter_ticks();
    page.time_offset = 5000 - before * 3 / 4;
    uint64_t age_ns = th_page_age_ns(&page);
    assert_in_range(age_ns, 5000, 5001 + (th_counter_ticks() - before) * 3 / 4);

    /* A short clock: with no bits of it known, it stands at time_cycles. */
    page = (struct perf_event_mmap_page){
        .cap_user_time_short = 1, .time_cycles = 800, .time_mult = 5, .time_shift = 2};
    assert_int_equal(th_page_age_ns(&page), 1000);
    page.time_offset = (uint64_t)-1001;
    assert_int_equal(th_page_age_ns(&page), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_is_one_rdpmc_an_event_and_no_system_call),
        cmocka_unit_test(a_switch_inside_the_general_read_is_retried),
        cmocka_unit_test(a_switch_before_or_inside_a_shortcut_is_noticed),
        cmocka_unit_test(a_register_that_wraps_past_zero_goes_on_counting),
        cmocka_unit_test(totals_grow_past_the_width_of_the_register),
        cmocka_unit_test(index_zero_means_read_2_and_both_ways_agree),
        cmocka_unit_test(a_page_that_cannot_be_mapped_means_read_2),
        cmocka_unit_test(a_short_read_is_an_error_and_not_a_count),
        cmocka_unit_test(the_cheaper_way_to_read_the_whole_group_is_chosen),
        cmocka_unit_test(stop_frees_the_hardware_and_start_goes_on),
        cmocka_unit_test(the_age_of_a_page_follows_the_kernels_formula),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
