/* Samplers on a real PMU driver. */
#include "pmu/real_pmu.h"
#include "support/samplers.h"

#include <errno.h>

enum { ROUNDS = 50, TURNS = 200000, PERIOD = 200003 };

static const tallyho_sampler_options plain = {.period = PERIOD,
                                              .attribution = TALLYHO_ATTRIBUTION_PLAIN};

static void run_rounds(void) {
    for (int round = 0; round < ROUNDS; round++)
        work_three_to_one((struct work){.turns = TURNS});
}

/* The VM has a PMU, so there a sampler that does not open fails the test. */
static tallyho_sampler *sample_hardware(const char *event, tallyho_sampler_options options,
                                        uint64_t samples[2]) {
    need_pmu();
    if (is_in_vm()) {
        tallyho_sampler *sampler;
        tallyho_sampler_options trial = {
            .size = sizeof trial, .callback = count_samples, .start_stopped = 1};
        assert_ok(tallyho_sampler_open(&sampler, event, &trial));
        tallyho_sampler_close(sampler);
    }
    tallyho_sampler *sampler = sample_both_functions(event, options, samples);
    assert_string_equal(sampler_info(sampler).source, "hardware");
    return sampler;
}

static void assert_matches(tallyho_sampler_info info, const uint64_t samples[2], uint64_t count) {
    double tolerance = is_in_vm() ? 0.01 : 0.1;
    if (info.throttled > 0 && !is_in_vm())
        skip_because("the kernel throttled the samples");
    assert_near((double)samples[0] / (double)samples[1], 3, 5 * tolerance);
    assert_near(info.samples * info.period, count, tolerance);
    assert_int_equal(info.lost, 0);
}

TEST(cycles_read_three_to_one_and_match_a_set) {
    uint64_t samples[2] = {0};
    tallyho_sampler *sampler = sample_hardware("cycles", plain, samples);
    tallyho_counters *counters = open_set("cycles,instructions");
    run_rounds();
    uint64_t cycles = total_of(counters, 0), instructions = total_of(counters, 1);
    tallyho_counters_close(counters);
    tallyho_sampler_info info = finish_sampler(sampler);
    assert_matches(info, samples, cycles);
    assert_turns(instructions, 4 * ROUNDS * TURNS, 1000 * info.samples);
}

/* QEMU notices that instructions have overflowed only when cycles do. */
TEST(instructions_are_sampled_beside_cycles) {
    uint64_t samples[2] = {0}, cycles[2] = {0};
    tallyho_sampler *ticker = sample_hardware(
        "cycles", (tallyho_sampler_options){.period = is_in_vm() ? 100003 : 0}, cycles);
    tallyho_sampler *sampler = sample_hardware("instructions", plain, samples);
    tallyho_counters *counters = open_set("instructions");
    run_rounds();
    uint64_t count = total_of(counters, 0);
    tallyho_counters_close(counters);
    tallyho_sampler_info info = finish_sampler(sampler);
    tallyho_sampler_close(ticker);
    assert_matches(info, samples, count);
}

/* Each pause for a callback must keep what was left of the period. */
TEST(a_callback_is_called_at_each_overflow) {
    uint64_t samples[2] = {0}, best[2] = {0}, calls = 0;
    tallyho_sampler_options options = plain;
    options.callback = count_samples;
    options.user_data = &calls;
    options.start_stopped = 1;
    tallyho_sampler *sampler = sample_hardware("cycles", options, samples);
    tallyho_sampler *beside = sample_hardware(
        "cycles", (tallyho_sampler_options){.period = 300007, .start_stopped = 1}, best);
    tallyho_counters *counters = open_set("cycles");
    assert_ok(tallyho_sampler_start(sampler) ?: tallyho_sampler_start(beside));
    run_rounds();
    uint64_t count = total_of(counters, 0);
    tallyho_counters_close(counters);
    tallyho_sampler_info info = finish_sampler(sampler), beside_info = finish_sampler(beside);
    assert_matches(info, samples, count);
    assert_matches(beside_info, best, count);
    assert_int_equal(calls, info.samples);
}

TEST(shared_hardware_shows_in_the_coverage) {
    enum { SAMPLERS = 10 }; /* on seven counters */
    need_vm();
    uint64_t samples[SAMPLERS][2] = {0};
    tallyho_sampler *samplers[SAMPLERS];
    for (int i = 0; i < SAMPLERS; i++)
        samplers[i] = sample_hardware(
            "cycles", (tallyho_sampler_options){.period = 1000003, .start_stopped = 1}, samples[i]);
    for (int i = 0; i < SAMPLERS; i++)
        assert_ok(tallyho_sampler_start(samplers[i]));
    run_rounds();
    for (int i = 0; i < SAMPLERS; i++) {
        tallyho_sampler_info info = finish_sampler(samplers[i]);
        assert_between(info.coverage, 0.6, 0.8);
        assert_near((double)(info.samples * info.period) / info.coverage,
                    2.0 * 4 * ROUNDS * TURNS * SPIN_INSTRUCTIONS, 0.05);
    }
}

static void set_most_samples_a_second(const char *rate) {
    FILE *setting = fopen("/proc/sys/kernel/perf_event_max_sample_rate", "w");
    assert_non_null(setting);
    fputs(rate, setting);
    assert_int_equal(fclose(setting), 0);
}

TEST(throttling_is_counted) {
    need_vm();
    uint64_t samples[2] = {0};
    tallyho_sampler *sampler = sample_hardware("cycles", plain, samples);
    set_most_samples_a_second("1000");
    run_rounds();
    set_most_samples_a_second("100000");
    assert_true(finish_sampler(sampler).throttled > 0);
}

TEST(what_the_hardware_cannot_do_is_refused) {
    need_vm();
    tallyho_sampler_options options = {.callback = count_samples, .period = 999};
    assert_sampler_refused("instructions", options, ERANGE, "give at least 1000");
    options.period = 0;
    assert_sampler_refused("l1d-misses", options, EOPNOTSUPP, "cannot sample l1d-misses");
    options.attribution = TALLYHO_ATTRIBUTION_PRECISE;
    assert_sampler_refused("cycles", options, EOPNOTSUPP, "precisely");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cycles_read_three_to_one_and_match_a_set),
        cmocka_unit_test(instructions_are_sampled_beside_cycles),
        cmocka_unit_test(a_callback_is_called_at_each_overflow),
        cmocka_unit_test(shared_hardware_shows_in_the_coverage),
        cmocka_unit_test(throttling_is_counted),
        cmocka_unit_test(what_the_hardware_cannot_do_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
