/* How sampling is planned on particular processors, on the simulated PMU. */
#include "fake/fake.h"
#include "sampling/perf_event.h"

static const struct fake_core ice_lake = {{VENDOR_INTEL, 6, 0x6a, "cpu"}, 8, NULL},
                              p_core = {{VENDOR_INTEL, 6, 0x97, "cpu_core"}, 8, NULL},
                              e_core = {{VENDOR_INTEL, 6, 0x97, "cpu_atom"}, 6, NULL},
                              zen3 = {{VENDOR_AMD, 0x19, 1, "cpu"}, 6, NULL},
                              neoverse = {{VENDOR_ARM64, 0x41, 0xd0c, "armv8_pmuv3_0"}, 6, NULL};

static struct th_sampled_event event;
static struct th_profile_facts facts;

static int plan(const char *name, struct th_sampling_request request) {
    struct th_events events = {0};
    assert_ok(th_events_add(&events, name, false));
    request.event = events.each[0];
    th_events_free(&events);
    int status = th_sampled_event_plan(&event, &request, &facts);
    assert_int_equal(fake.open_count, 0);
    return status;
}

static void plan_best(const char *name) {
    assert_ok(plan(name, (struct th_sampling_request){0}));
}

TEST(the_highest_precision_that_the_kernel_takes_is_used) {
    static const char *const methods[] = {"the PMU's interrupt", "PEBS, precise_ip 1",
                                          "PEBS, precise_ip 2", "PEBS, precise_ip 3"};
    for (unsigned level = 0; level <= 3; level++) {
        fake_boot(&ice_lake, NULL);
        fake.most_precise[0] = level;
        plan_best("cycles");
        assert_int_equal(th_sampled_attributes(&event, 0).precise_ip, level);
        assert_int_equal(facts.attribution, level ? ATTRIBUTION_PRECISE : ATTRIBUTION_PLAIN);
        assert_int_equal(facts.origin, ORIGIN_HARDWARE);
        assert_string_equal(facts.method, methods[level]);
    }
    assert_ok(plan("cycles", (struct th_sampling_request){.wants_plain = true}));
    assert_int_equal(th_sampled_attributes(&event, 0).precise_ip, 0);
    assert_int_equal(facts.attribution, ATTRIBUTION_PLAIN);
}

TEST(data_addresses_need_precision_and_an_event_about_data) {
    fake_boot(&ice_lake, NULL);
    plan_best("loads");
    assert_false(event.has_data_addresses);
    fake.most_precise[0] = 2;
    plan_best("loads");
    assert_true(event.has_data_addresses);
    plan_best("branch-misses");
    assert_false(event.has_data_addresses);
}

TEST(a_driver_that_ignores_precise_ip_is_not_called_precise) {
    fake_boot(&neoverse, NULL);
    fake.most_precise[0] = 3;
    plan_best("instructions");
    assert_int_equal(facts.attribution, ATTRIBUTION_PLAIN);
}

TEST(ibs_needs_both_modes_and_a_period_that_it_keeps) {
    fake_boot(&zen3, NULL);
    fake.most_precise[0] = 2;
    plan_best("cycles");
    assert_int_equal(facts.attribution, ATTRIBUTION_PLAIN);
    plan_best("cycles:uk");
    assert_string_equal(facts.method, "IBS, precise_ip 2");
    assert_true(event.has_data_addresses);
    assert_ok(plan("cycles:uk", (struct th_sampling_request){.period = 100000001}));
    assert_int_equal(facts.attribution, ATTRIBUTION_PLAIN);
}

TEST(each_kind_of_core_has_its_own_counter_and_precision) {
    fake_boot(&p_core, &e_core);
    fake.most_precise[0] = 3;
    plan_best("instructions");
    assert_int_equal(event.count, 2);
    assert_int_equal(th_sampled_attributes(&event, 0).precise_ip, 3);
    assert_int_equal(th_sampled_attributes(&event, 1).precise_ip, 0);
    assert_int_equal(th_sampled_attributes(&event, 1).config >> 32, th_pmus()->each[1].type);
    assert_int_equal(facts.attribution, ATTRIBUTION_PLAIN);
    fake.most_precise[1] = 2;
    plan_best("instructions");
    assert_string_equal(facts.method, "PEBS, precise_ip 2");
}

TEST(a_weighted_sum_is_refused) {
    fake_boot(&ice_lake, NULL);
    assert_true(plan("flops", (struct th_sampling_request){0}) < 0);
    assert_contains(tallyho_error(), "cannot sample flops: this CPU has no one counter for it");
}

TEST(a_pmu_without_an_interrupt_is_not_the_default) {
    fake_boot(&ice_lake, NULL);
    assert_true(th_pmu_samples_cycles());
    fake.has_no_interrupt = true;
    assert_false(th_pmu_samples_cycles());
    assert_true(plan("instructions", (struct th_sampling_request){0}) < 0);
    assert_contains(tallyho_error(), "has no interrupt");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_highest_precision_that_the_kernel_takes_is_used),
        cmocka_unit_test(data_addresses_need_precision_and_an_event_about_data),
        cmocka_unit_test(a_driver_that_ignores_precise_ip_is_not_called_precise),
        cmocka_unit_test(ibs_needs_both_modes_and_a_period_that_it_keeps),
        cmocka_unit_test(each_kind_of_core_has_its_own_counter_and_precision),
        cmocka_unit_test(a_weighted_sum_is_refused),
        cmocka_unit_test(a_pmu_without_an_interrupt_is_not_the_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
