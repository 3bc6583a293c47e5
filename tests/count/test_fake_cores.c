/* Particular processors, hybrid ones and dishonest ones, on the simulated PMU. */
#include "fake/fake.h"

/* In a nanosecond, by the bits of FP_ARITH_INST_RETIRED's unit mask in Intel's manual: scalar
 * double and single, then packed double and single of 128, 256 and 512 bits. */
static const uint64_t instructions[8] = {1, 2, 3, 5, 7, 11, 13, 17};
enum {
    DOUBLE_256 = 1 + 3 * 2 + 7 * 4,
    SINGLE_256 = 2 + 5 * 4 + 11 * 8,
    DOUBLE_512 = DOUBLE_256 + 13 * 8,
    SINGLE_512 = SINGLE_256 + 17 * 16,
};

static uint64_t add_up_mask(uint64_t config) {
    uint64_t rate = 0;
    for (int bit = 0; bit < 8; bit++)
        rate += (config >> (8 + bit) & 1) * instructions[bit];
    return rate;
}

static uint64_t intel_rate(uint64_t config) {
    return (config & 0xff) == 0xc7 ? add_up_mask(config) : 4;
}

/* AMD's event 3 counts flops itself: by the bits of its mask, add, multiply, divide and fused. */
static uint64_t amd_rate(uint64_t config) {
    return (config & 0xff) == 0x03 ? add_up_mask(config) : 0;
}

/* On Zen 5 the mask's top three bits choose a type: 2 and 3 are scalar and packed single, 4 and 5
 * the same in double, and 0 is all. Here a type's rate is its number, and bfloat16 has none. */
static uint64_t zen5_rate(uint64_t config) {
    uint64_t type = config >> 13 & 7;
    return amd_rate(config & 0xfff) * (type == 0 ? 2 + 3 + 4 + 5 : type == 1 ? 0 : type);
}

static uint64_t gracemont_rate(uint64_t config) {
    return config == 0x81d0 ? 10 : config == 0x08d1 ? 3 : 0;
}

static const struct fake_core zen5 = {{VENDOR_AMD, 0x1a, 2, "cpu"}, 6, zen5_rate},
                              gracemont = {{VENDOR_INTEL, 6, 0xbe, "cpu"}, 6, gracemont_rate};
static const struct fake_core ice_lake = {{VENDOR_INTEL, 6, 0x6a, "cpu"}, 8, intel_rate},
                              skylake_x = {{VENDOR_INTEL, 6, 0x55, "cpu"}, 4, intel_rate},
                              p_core = {{VENDOR_INTEL, 6, 0x97, "cpu_core"}, 8, intel_rate},
                              e_core = {{VENDOR_INTEL, 6, 0x97, "cpu_atom"}, 6, NULL},
                              zen3 = {{VENDOR_AMD, 0x19, 1, "cpu"}, 6, amd_rate},
                              unknown = {{VENDOR_INTEL, 0x42, 7, "cpu"}, 4, NULL};

static tallyho_counters *open_user(const char *events) {
    return open_set_by(events, TALLYHO_READ_USER);
}

static void assert_counts(const char *event, uint64_t rate) {
    tallyho_counters *counters = open_user(event);
    fake_run(1000);
    assert_int_equal(total_of(counters, 0), 1000 * rate);
    assert_string_equal(info_of(counters, 0).source, "hardware");
    tallyho_counters_close(counters);
}

TEST(intel_flops_are_weighted_by_lanes) {
    fake_boot(&ice_lake, NULL);
    assert_counts("flops", SINGLE_512 + DOUBLE_512);
    assert_counts("flops-single", SINGLE_512);
    assert_counts("PAPI_DP_OPS", DOUBLE_512);
}

TEST(flops_that_need_more_counters_than_there_are_take_turns) {
    fake_boot(&skylake_x, NULL);
    tallyho_counters *counters = open_user("flops");
    fake_run(MS);
    assert_int_equal(total_of(counters, 0), TALLYHO_UNAVAILABLE);
    fake_rotate();
    fake_run(MS);
    assert_int_equal(total_of(counters, 0), UINT64_C(2) * MS * (SINGLE_512 + DOUBLE_512));
    assert_near(info_of(counters, 0).coverage, 0.5, 1e-9);
    tallyho_counters_close(counters);
}

TEST(amd_flops_are_one_event) {
    fake_boot(&zen3, NULL);
    assert_counts("flops", 1 + 2 + 3 + 5);
    assert_unavailable("flops-single", "one precision alone (AMD Zen 3); ");
}

TEST(zen5_tells_the_precisions_apart) {
    enum { OPERATIONS = 1 + 2 + 3 + 5 };
    fake_boot(&zen5, NULL);
    assert_counts("flops-single", OPERATIONS * (2 + 3));
    assert_counts("flops-double", OPERATIONS * (4 + 5));
    assert_counts("flops", OPERATIONS * (2 + 3 + 4 + 5));
}

TEST(gracemont_counts_the_loads_that_miss) {
    fake_boot(&gracemont, NULL);
    assert_counts("l1d-misses", 3);
    assert_counts("l1d-hits", 10 - 3);
}

TEST(an_unknown_core_has_only_generic_and_raw_events) {
    fake_boot(&unknown, NULL);
    assert_counts("instructions", INSTRUCTION_RATE);
    assert_counts("r1234", 1);
    assert_unavailable("flops", "does not know this core's events (Intel family 0x42 model 0x7)");
    assert_unavailable("loads", "does not know this core");
    assert_unavailable("load-bytes", "no PMU counts bytes");
}

TEST(a_pmu_that_counts_nothing_is_not_believed) {
    fake_boot(&ice_lake, NULL);
    fake.counts_nothing = true;
    assert_unavailable("instructions", "counted none in a trial");
    assert_unavailable("l1i-misses", "counted none in a trial");
    assert_unavailable("r1234", "counted none in a trial");
    tallyho_counters *counters = open_user("cycles");
    assert_string_equal(info_of(counters, 0).source, "estimated");
    assert_contains(info_of(counters, 0).note, "counted none in a trial");
    tallyho_counters_close(counters);
}

TEST(on_an_honest_pmu_only_an_event_that_must_count_is_refused) {
    fake_boot(&zen3, NULL);
    assert_unavailable("loads", "counted none in a trial");
    tallyho_counters *counters = open_user("r1234");
    fake_run(10);
    assert_int_equal(total_of(counters, 0), 0);
    assert_contains(info_of(counters, 0).note, "nothing shows that its counter works");
    tallyho_counters_close(counters);
}

TEST(doubt_about_a_counter_ends_when_it_counts) {
    fake_boot(&p_core, NULL);
    assert_counts("branches", 1); /* which shows that the PMU is honest */
    fake.speed = 0;
    tallyho_counters *counters = open_user("l1i-misses");
    assert_contains(info_of(counters, 0).note, "its counter works; counts requests to L2");
    fake.speed = 1;
    fake_run(10);
    assert_string_equal(info_of(counters, 0).note,
                        "counts requests to L2 for code, prefetches too");
    tallyho_counters_close(counters);
}

TEST(a_counter_that_is_slow_to_start_passes_its_trial) {
    fake_boot(&ice_lake, NULL);
    fake.silent_trials = 3;
    assert_counts("branch-misses", 1);
}

TEST(hybrid_counts_are_added_and_not_scaled) {
    fake_boot(&p_core, &e_core);
    tallyho_counters *counters = open_user("instructions,loads");
    assert_int_equal(fake.allowed, 3);
    assert_int_equal(fake.mixed_groups, 0);
    fake_move_to(0);
    fake_run(MS);
    assert_int_equal(total_of(counters, 0), MS * INSTRUCTION_RATE);
    fake_move_to(1);
    fake.speed = 2;
    fake_run(3 * MS);
    assert_int_equal(total_of(counters, 0), (1 + 6) * MS * INSTRUCTION_RATE);
    assert_int_equal(total_of(counters, 1), (4 + 6) * MS);
    assert_true(info_of(counters, 0).coverage == 1);
    tallyho_counters_close(counters);
}

static void run_and_check(tallyho_counters *counters, uint64_t *ns) {
    fake_run(MS);
    *ns += MS;
    assert_int_equal(total_of(counters, 0), *ns * INSTRUCTION_RATE);
}

TEST(the_idle_kind_of_core_needs_no_system_call) {
    fake_boot(&p_core, &e_core);
    tallyho_counters *counters = open_user("instructions");
    uint64_t ns = 0;
    for (int move = 0; move < 6; move++) {
        fake_move_to(move % 2);
        fake_run(MS);
        ns += MS;
        fake_move_to(move / 2 % 2); /* which may be there and back between two reads */
        run_and_check(counters, &ns);
        for (int step = 0; step < 8; step++) {
            int reads = fake.reads, rdpmcs = fake.rdpmcs;
            fake_switch();
            run_and_check(counters, &ns);
            if (fake.rdpmcs > rdpmcs) /* else the counter is one that not every core has */
                assert_int_equal(fake.reads, reads);
        }
    }
    assert_true(fake.rdpmcs > 6 * 4);
    assert_true(info_of(counters, 0).coverage == 1);

    fake.held = 8; /* the idle group must have kept the time, or this share would come out wrong */
    fake_switch();
    fake_run(ns);
    assert_int_equal(total_of(counters, 0), 2 * ns * INSTRUCTION_RATE);
    tallyho_counters_close(counters);
}

TEST(an_interval_on_one_kind_of_core_is_not_scaled) {
    fake_boot(&p_core, &e_core);
    tallyho_counters *counters = open_user("instructions");
    for (int step = 0; step < 20; step++) {
        uint64_t value;
        fake_run(MS / 2);
        fake_move_to(step / 5 % 2);
        fake_run(MS / 2);
        assert_ok(tallyho_counters_difference(counters, &value));
        assert_int_equal(value, MS * INSTRUCTION_RATE);
    }
    tallyho_counters_close(counters);
}

TEST(only_time_that_neither_kind_of_core_counted_is_scaled_for) {
    fake_boot(&p_core, &e_core);
    tallyho_counters *counters = open_user("instructions");
    for (int quarter = 0; quarter < 4; quarter++) {
        fake.held = quarter < 2 ? 0 : 8;
        fake_move_to(quarter % 2);
        fake_run(MS);
    }
    assert_int_equal(total_of(counters, 0), 4 * MS * INSTRUCTION_RATE);
    assert_near(info_of(counters, 0).coverage, 0.5, 1e-9);
    tallyho_counters_close(counters);
}

TEST(an_event_of_one_kind_of_core_needs_a_pinned_thread) {
    fake_boot(&p_core, &e_core);
    assert_unavailable("flops", "cpu_core/cpus with taskset");
    fake.allowed = 1;
    fake_move_to(0);
    assert_counts("flops", SINGLE_256 + DOUBLE_256);
    assert_counts("instructions", INSTRUCTION_RATE);
}

static void move_to_e_core(void) {
    fake_move_to(1);
}

TEST(a_move_in_mid_read_never_reads_a_register_that_the_core_lacks) {
    fake_boot(&p_core, &e_core);
    tallyho_counters *counters = open_user("instructions");
    for (uint64_t round = 1; round <= 32; round++) {
        for (uint64_t i = 0; i <= round % 5; i++)
            fake_move_to(0);
        fake_run(1000);
        fake.before_rdpmc = move_to_e_core;
        assert_int_equal(total_of(counters, 0), round * 1000 * INSTRUCTION_RATE);
    }
    assert_true(fake.rdpmcs > 0);
    assert_int_equal(fake.bad_rdpmcs, 0);
    tallyho_counters_close(counters);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intel_flops_are_weighted_by_lanes),
        cmocka_unit_test(flops_that_need_more_counters_than_there_are_take_turns),
        cmocka_unit_test(amd_flops_are_one_event),
        cmocka_unit_test(zen5_tells_the_precisions_apart),
        cmocka_unit_test(gracemont_counts_the_loads_that_miss),
        cmocka_unit_test(an_unknown_core_has_only_generic_and_raw_events),
        cmocka_unit_test(a_pmu_that_counts_nothing_is_not_believed),
        cmocka_unit_test(on_an_honest_pmu_only_an_event_that_must_count_is_refused),
        cmocka_unit_test(doubt_about_a_counter_ends_when_it_counts),
        cmocka_unit_test(a_counter_that_is_slow_to_start_passes_its_trial),
        cmocka_unit_test(hybrid_counts_are_added_and_not_scaled),
        cmocka_unit_test(the_idle_kind_of_core_needs_no_system_call),
        cmocka_unit_test(an_interval_on_one_kind_of_core_is_not_scaled),
        cmocka_unit_test(only_time_that_neither_kind_of_core_counted_is_scaled_for),
        cmocka_unit_test(an_event_of_one_kind_of_core_needs_a_pinned_thread),
        cmocka_unit_test(a_move_in_mid_read_never_reads_a_register_that_the_core_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
