/* How sampling is planned on particular processors, on the simulated PMU. */
#include "count/sources/perf/kernel.h"
#include "fake/fake.h"
#include "sample/perf_event.h"

static const struct fake_core ice_lake = {{VENDOR_INTEL, 6, 0x6a, "cpu"}, 8, NULL},
                              p_core = {{VENDOR_INTEL, 6, 0x97, "cpu_core"}, 8, NULL},
                              e_core = {{VENDOR_INTEL, 6, 0x97, "cpu_atom"}, 6, NULL},
                              zen3 = {{VENDOR_AMD, 0x19, 1, "cpu"}, 6, NULL},
                              neoverse = {{VENDOR_ARM64, 0x41, 0xd0c, "armv8_pmuv3_0"}, 6, NULL};

static const struct fake_core haswell = {{VENDOR_INTEL, 6, 0x3c, "cpu"}, 4, NULL},
                              cascade_lake = {{VENDOR_INTEL, 6, 0x55, "cpu"}, 4, NULL},
                              sapphire_rapids = {{VENDOR_INTEL, 6, 0x8f, "cpu"}, 8, NULL},
                              gracemont = {{VENDOR_INTEL, 6, 0xbe, "cpu"}, 6, NULL},
                              crestmont = {{VENDOR_INTEL, 6, 0xaf, "cpu"}, 8, NULL};

static struct th_sampled_event event;
static struct th_profile_facts facts;

static struct th_sampling_request request_for(const char *name,
                                              struct th_sampling_request request) {
    struct th_events events = {0};
    assert_ok(th_events_add(&events, name, false));
    request.event = events.each[0];
    th_events_free(&events);
    return request;
}

static int plan(const char *name, struct th_sampling_request request) {
    request = request_for(name, request);
    int status = th_sampled_event_plan(&event, &request, &facts);
    assert_int_equal(fake.open_count, 0);
    return status;
}

static void plan_best(const char *name) {
    assert_ok(plan(name, (struct th_sampling_request){0}));
}

static int start_planned(void) {
    struct perf_event_attr attributes = th_sampled_attributes(&event, 0);
    int descriptor = th_sampled_open(&attributes, 0, -1);
    assert_true(descriptor >= 0);
    assert_ok(th_perf_enable(descriptor, true));
    return descriptor;
}

/* The plan must claim no more than the samples have. */
static enum fake_samples samples_of(const char *name) {
    plan_best(name);
    int descriptor = start_planned();
    fake_run(MS);
    enum fake_samples samples = fake_samples_of(descriptor);
    th_perf_close(descriptor);
    assert_int_equal(facts.attribution == ATTRIBUTION_PRECISE, samples >= SAMPLES_EXACT);
    assert_int_equal(facts.has_data_addresses, samples == SAMPLES_EXACT_WITH_DATA);
    return samples;
}

TEST(the_kernel_may_take_less_precision_than_is_asked_for) {
    static const char *const methods[] = {"the PMU's interrupt", "PEBS, precise_ip 1",
                                          "PEBS, precise_ip 2", "PEBS, precise_ip 2"};
    for (unsigned level = 0; level <= 3; level++) {
        fake_boot(&ice_lake, NULL);
        fake.most_precise[0] = level;
        plan_best("cycles");
        assert_int_equal(th_sampled_attributes(&event, 0).precise_ip, MIN(level, 2));
        assert_int_equal(facts.attribution, level ? ATTRIBUTION_PRECISE : ATTRIBUTION_PLAIN);
        assert_int_equal(facts.origin, ORIGIN_HARDWARE);
        assert_string_equal(facts.method, methods[level]);
    }
    assert_ok(plan("cycles", (struct th_sampling_request){.wants_plain = true}));
    assert_int_equal(th_sampled_attributes(&event, 0).precise_ip, 0);
    assert_int_equal(facts.attribution, ATTRIBUTION_PLAIN);
}

static const struct fake_core *const intel_cores[] = {&haswell,         &cascade_lake, &ice_lake,
                                                      &sapphire_rapids, &gracemont,    &crestmont};

static void boot_with_pebs(const struct fake_core *core) {
    fake_boot(core, NULL);
    fake.most_precise[0] = 3;
}

TEST(misses_are_sampled_by_the_events_that_pebs_has) {
    static const char *const misses[] = {
        "l1d-misses",       "l2-misses", "llc-misses", "dtlb-misses", "L1-dcache-load-misses",
        "LLC-load-misses:u"};
    static const uint64_t codes[] = {0x08d1, 0x10d1, 0x20d1, 0x11d0, 0x08d1, 0x20d1};
    for (size_t core = 0; intel_cores[core] != &crestmont; core++) {
        boot_with_pebs(intel_cores[core]);
        for (size_t i = 0; i < LENGTH(misses); i++) {
            assert_int_equal(samples_of(misses[i]), SAMPLES_EXACT_WITH_DATA);
            assert_contains(facts.note, "loads");
            if (intel_cores[core] != &gracemont)
                assert_int_equal(th_sampled_attributes(&event, 0).config, codes[i]);
        }
    }
    boot_with_pebs(&crestmont);
    assert_int_equal(samples_of("l1d-misses"), SAMPLES_EXACT);
    assert_int_equal(samples_of("llc-misses"), SAMPLES_LATE);
}

TEST(other_events_give_samples_and_are_called_plain) {
    static const char *const plain[] = {"l1i-misses", "llc-accesses", "load-stalls", "cache-misses",
                                        "r0151"};
    static const char *const exact[] = {"cycles", "instructions", "branches", "branch-misses"};
    for (size_t core = 0; core < LENGTH(intel_cores); core++) {
        boot_with_pebs(intel_cores[core]);
        for (size_t i = 0; i < LENGTH(plain); i++)
            assert_int_equal(samples_of(plain[i]), SAMPLES_LATE);
        for (size_t i = 0; i < LENGTH(exact); i++)
            assert_int_equal(samples_of(exact[i]), SAMPLES_EXACT);
        assert_int_equal(samples_of("L1-dcache-loads"), SAMPLES_EXACT_WITH_DATA);
    }
}

TEST(a_narrower_event_is_used_only_for_precision) {
    fake_boot(&ice_lake, NULL);
    plan_best("llc-misses");
    assert_int_equal(th_sampled_attributes(&event, 0).config, 0x412e);
    fake.most_precise[0] = 3;
    assert_ok(plan("llc-misses", (struct th_sampling_request){.wants_plain = true}));
    assert_int_equal(th_sampled_attributes(&event, 0).config, 0x412e);
    fake_boot(&p_core, &e_core);
    fake.most_precise[0] = 3;
    plan_best("llc-misses");
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(th_sampled_attributes(&event, i).config, 0x412e);
}

TEST(two_precise_samplers_run_together) {
    boot_with_pebs(&sapphire_rapids);
    plan_best("loads");
    int first = start_planned(), second = start_planned();
    fake_run(MS);
    assert_int_equal(fake_samples_of(first), SAMPLES_EXACT_WITH_DATA);
    assert_int_equal(fake_samples_of(second), SAMPLES_EXACT_WITH_DATA);
}

TEST(stacks_come_with_plain_samples) {
    boot_with_pebs(&ice_lake);
    assert_ok(plan("cycles", (struct th_sampling_request){.wants_stacks = true}));
    assert_int_equal(th_sampled_attributes(&event, 0).precise_ip, 0);
    assert_int_equal(facts.attribution, ATTRIBUTION_PLAIN);
}

static bool is_translated(const char *name, struct th_sampling_request request) {
    request = request_for(name, request);
    request.translate = TALLYHO_TRANSLATE_AUTO;
    return th_sampling_needs_translator(&request);
}

TEST(the_translator_takes_what_the_hardware_cannot_give) {
    const struct th_sampling_request any = {0}, by_data = {.needs_data_addresses = true};
    boot_with_pebs(&ice_lake);
    assert_false(is_translated("dtlb-misses", any));
    assert_false(is_translated("L1-dcache-load-misses", by_data));
    assert_true(is_translated("l1i-misses", (struct th_sampling_request){.needs_precise = true}));
    boot_with_pebs(&crestmont);
    assert_false(is_translated("L1-dcache-load-misses", any));
    assert_true(is_translated("L1-dcache-load-misses", by_data));
}

TEST(default_periods_heed_the_kernels_limit) {
    static const struct {
        const char *name;
        uint64_t usual, a_second; /* on a fast core, in a loop that does little else */
    } cases[] = {{"cycles", 1000003, 6000000000},
                 {"instructions", 1000003, 30000000000},
                 {"loads", 200003, 15000000000},
                 {"l1d-misses", 10007, 1000000000}};
    fake_boot(&ice_lake, NULL);
    for (size_t i = 0; i < LENGTH(cases); i++) {
        fake.most_samples_a_second = 100000;
        plan_best(cases[i].name);
        assert_int_equal(facts.period, cases[i].usual);
        fake.most_samples_a_second = 1000;
        plan_best(cases[i].name);
        assert_in_range(cases[i].a_second / facts.period, 500, 1000);
    }
}

TEST(newer_kernels_filter_ibs_by_mode) {
    fake_boot(&zen3, NULL);
    fake.most_precise[0] = 2;
    fake.filters_ibs = true;
    assert_int_equal(samples_of("cycles"), SAMPLES_EXACT_WITH_DATA);
    assert_true(th_sampled_attributes(&event, 0).exclude_kernel && event.counts_kernel_too);
    assert_int_equal(samples_of("cycles:uk"), SAMPLES_EXACT_WITH_DATA);
    assert_false(event.counts_kernel_too);
    assert_int_equal(samples_of("instructions"), SAMPLES_LATE);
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
    assert_int_equal(th_sampled_attributes(&event, 0).precise_ip, 2);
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
        cmocka_unit_test(the_kernel_may_take_less_precision_than_is_asked_for),
        cmocka_unit_test(misses_are_sampled_by_the_events_that_pebs_has),
        cmocka_unit_test(other_events_give_samples_and_are_called_plain),
        cmocka_unit_test(a_narrower_event_is_used_only_for_precision),
        cmocka_unit_test(two_precise_samplers_run_together),
        cmocka_unit_test(stacks_come_with_plain_samples),
        cmocka_unit_test(the_translator_takes_what_the_hardware_cannot_give),
        cmocka_unit_test(default_periods_heed_the_kernels_limit),
        cmocka_unit_test(newer_kernels_filter_ibs_by_mode),
        cmocka_unit_test(data_addresses_need_precision_and_an_event_about_data),
        cmocka_unit_test(a_driver_that_ignores_precise_ip_is_not_called_precise),
        cmocka_unit_test(ibs_needs_both_modes_and_a_period_that_it_keeps),
        cmocka_unit_test(each_kind_of_core_has_its_own_counter_and_precision),
        cmocka_unit_test(a_weighted_sum_is_refused),
        cmocka_unit_test(a_pmu_without_an_interrupt_is_not_the_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
