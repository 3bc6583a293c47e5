/* What samplers find, with each source that this machine has. */
#include "support/retry.h"
#include "support/samplers.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROUNDS = 100 };

struct trial {
    const char *event;
    tallyho_translate translate;
    const char *cache_model;
    uint64_t period;
    struct work share;
    double tolerance;
};

static const struct trial cpu_time = {"cpu-time", .share.turns = 1000000, .tolerance = 0.3},
                          cycles = {"cycles", .share.turns = 1000000, .tolerance = 0.3},
                          page_faults = {"page-faults", .period = 7, .share.pages = 50,
                                         .tolerance = 0.05},
                          instructions = {"instructions", TALLYHO_TRANSLATE_ALWAYS, .period = 10007,
                                          .share.turns = 20000, .tolerance = 0.05},
                          l1d_misses = {"l1d-misses",
                                        .cache_model = "l1d=32K/8,l2=512K/8,llc=8M/16",
                                        .period = 101, .share.lines = 4000, .tolerance = 0.05};

static tallyho_sampler *start_trial(const struct trial *trial, uint64_t samples[2]) {
    return sample_both_functions(trial->event,
                                 (tallyho_sampler_options){.period = trial->period,
                                                           .translate = trial->translate,
                                                           .cache_model = trial->cache_model},
                                 samples);
}

static void run_rounds(const struct trial *trial) {
    for (int round = 0; round < ROUNDS; round++)
        work_three_to_one(trial->share);
}

static void assert_three_to_one(const uint64_t samples[2], double tolerance) {
    assert_true(samples[1] >= 20);
    assert_near((double)samples[0] / (double)samples[1], 3, tolerance);
}

static void reads_three_to_one(void **state) {
    const struct trial *trial = *state;
    uint64_t samples[2] = {0};
    tallyho_sampler *sampler = start_trial(trial, samples);
    run_rounds(trial);
    tallyho_sampler_info info = finish_sampler(sampler);
    assert_three_to_one(samples, trial->tolerance);
    assert_int_equal(info.samples, samples[0] + samples[1] + info.outside);
    assert_int_equal(info.lost + info.saturated, 0);
}

static void matches_a_set(void **state) {
    const struct trial *trial = *state;
    uint64_t samples[2] = {0};
    tallyho_sampler *sampler = start_trial(trial, samples);
    assert_ok(tallyho_sampler_stop(sampler));
    uint64_t before = sampler_info(sampler).samples;
    tallyho_counters *counters;
    tallyho_counters_options options = {
        .size = sizeof options, .translate = trial->translate, .cache_model = trial->cache_model};
    assert_ok(tallyho_counters_open(&counters, trial->event, &options));
    assert_ok(tallyho_sampler_start(sampler));
    run_rounds(trial);
    uint64_t count = total_of(counters, 0);
    tallyho_sampler_info info = finish_sampler(sampler);
    tallyho_counters_close(counters);
    assert_near((info.samples - before) * info.period, count, trial->tolerance);
}

TEST(samplers_on_one_thread_keep_apart) {
    uint64_t times[2] = {0}, faults[2] = {0}, every_tenth[2] = {0};
    tallyho_sampler *samplers[] = {
        sample_both_functions("cpu-time", (tallyho_sampler_options){0}, times),
        sample_both_functions("page-faults", (tallyho_sampler_options){0}, faults),
        sample_both_functions("page-faults",
                              (tallyho_sampler_options){.period = 10, .signal_number = SIGPROF},
                              every_tenth),
    };
    run_rounds(&(struct trial){.share = {.turns = 1000000, .pages = 13}});
    for (size_t i = 0; i < 3; i++)
        tallyho_sampler_close(samplers[i]);
    assert_three_to_one(times, cpu_time.tolerance);
    assert_int_equal(faults[0], ROUNDS * 39);
    assert_int_equal(faults[1], ROUNDS * 13);
    assert_near(every_tenth[0] + every_tenth[1], ROUNDS * 5.2, 0.05);
}

/* The kernel sees only the addresses of the translation. Two translations of one loop lie at
 * different places, and one may take a third longer than the other. */
TEST(cpu_time_has_the_programs_addresses_under_translation) {
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer may hold a signal back, and so change its context");
#endif
    uint64_t samples[2] = {0};
    tallyho_sampler *sampler = start_trial(&cpu_time, samples);
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options,
                                        .translate = TALLYHO_TRANSLATE_ALWAYS};
    if (tallyho_counters_open(&counters, "instructions", &options) < 0) {
        tallyho_sampler_close(sampler);
        skip_for_known_cause(tallyho_error(), NO_TRANSLATOR);
    }
    run_rounds(&cpu_time);
    tallyho_sampler_info info = finish_sampler(sampler);
    tallyho_counters_close(counters);
    assert_three_to_one(samples, 2 * cpu_time.tolerance);
    assert_true(info.under_translation);
}

enum { PAGES = 20 };

struct log {
    const char *memory;
    size_t length;
    tallyho_sample samples[PAGES];
};

static void log_sample(tallyho_sampler *sampler, const tallyho_sample *sample, void *user_data) {
    (void)sampler;
    struct log *log = user_data;
    if (sample->data_address - (uintptr_t)log->memory < PAGES * (size_t)getpagesize() &&
        log->length < PAGES)
        log->samples[log->length++] = *sample;
}

TEST(a_callback_gets_both_addresses_in_order) {
    char *memory = map_fresh_pages(PAGES);
    struct log log = {.memory = memory};
    tallyho_sampler *sampler = open_sampler(
        "Page_Faults ", (tallyho_sampler_options){.callback = log_sample, .user_data = &log});
    touch_pages(memory, PAGES);
    usleep(0);
    tallyho_sampler_close(sampler);

    tallyho_range ranges[2];
    range_both_functions(ranges, (uint64_t[2]){0});
    assert_int_equal(log.length, PAGES);
    for (size_t i = 0; i < PAGES; i++) {
        assert_in_range(log.samples[i].address, ranges[0].start, ranges[0].end - 1);
        assert_int_equal(log.samples[i].data_address, memory + i * getpagesize());
        assert_int_equal(log.samples[i].count, 1);
        assert_non_null(log.samples[i].context);
    }
    unmap_pages(memory, PAGES);
}

TEST(nothing_is_sampled_while_stopped) {
    uint64_t samples[2] = {0};
    tallyho_sampler *sampler = sample_both_functions(
        "page-faults", (tallyho_sampler_options){.start_stopped = 1}, samples);
    work_three_to_one((struct work){.pages = 1});
    for (int round = 1; round <= 2; round++) {
        assert_ok(tallyho_sampler_start(sampler) ?: tallyho_sampler_start(sampler));
        work_three_to_one((struct work){.pages = 10});
        assert_ok(tallyho_sampler_stop(sampler) ?: tallyho_sampler_stop(sampler));
        work_three_to_one((struct work){.pages = 1});
        assert_int_equal(samples[1], 10 * round);
    }
    tallyho_sampler_close(sampler);
}

TEST(a_sampler_says_what_it_does) {
    uint64_t samples[2] = {0};
    tallyho_sampler *sampler =
        sample_both_functions("task-clock", (tallyho_sampler_options){.period = 5000000}, samples);
    tallyho_sampler_info info = sampler_info(sampler);
    assert_string_equal(info.name, "cpu-time");
    assert_string_equal(info.source, "kernel");
    assert_string_equal(info.unit, "ns");
    assert_string_equal(info.attribution, "plain");
    assert_contains(info.method, "timer");
    assert_contains(info.note, "leaves out time in the kernel");
    assert_int_equal(info.period, 5000000);
    assert_true(info.coverage == 1 && !info.under_translation);
    tallyho_sampler_close(sampler);

    sampler = sample_both_functions(
        "page-faults", (tallyho_sampler_options){.attribution = TALLYHO_ATTRIBUTION_PRECISE},
        samples);
    assert_string_equal(sampler_info(sampler).attribution, "exact");
    assert_int_equal(finish_sampler(sampler).period, 1);
}

#define COUNTING(...) ((tallyho_sampler_options){.callback = count_samples, __VA_ARGS__})

TEST(bad_requests_are_refused) {
    assert_sampler_refused("cpu-time", (tallyho_sampler_options){0}, EINVAL, "callback or ranges");
    assert_sampler_refused("cpu-tim", COUNTING(), ENOENT, "cpu-tim");
    assert_sampler_refused("cpu-time,page-faults", COUNTING(), EINVAL, "one event, not 2");
    assert_sampler_refused("wall-time", COUNTING(), EOPNOTSUPP, "sample cpu-time");
    assert_sampler_refused("context-switches", COUNTING(), EOPNOTSUPP, "in the kernel");
    assert_sampler_refused("cycles:k", COUNTING(), EOPNOTSUPP, "in the kernel");
    assert_sampler_refused("cpu-time", COUNTING(.period = -1), ERANGE, "the kernel's limit");
    assert_sampler_refused("cpu-time", COUNTING(.attribution = 3), EINVAL, "attribution");
    assert_sampler_refused("cpu-time", COUNTING(.translate = 4), EINVAL, "translate");
    assert_sampler_refused("cpu-time", COUNTING(.signal_number = SIGSEGV), EINVAL, "SIGPROF");
    assert_sampler_refused("cpu-time", COUNTING(.signal_number = -1), EINVAL, "SIGPROF");
    assert_sampler_refused("cpu-time", COUNTING(.signal_number = SIGRTMIN), EINVAL, "real-time");

    tallyho_sampler *sampler;
    assert_int_equal(tallyho_sampler_open(&sampler, "cpu-time", NULL), -EINVAL);
    assert_int_equal(tallyho_sampler_open(&sampler, NULL, NULL), -EINVAL);
    assert_int_equal(tallyho_sampler_start(NULL), -EINVAL);
    assert_int_equal(tallyho_sampler_describe(NULL, NULL), -EINVAL);
    tallyho_sampler_close(NULL);
}

TEST(a_timer_refuses_what_it_cannot_do) {
    tallyho_sampler_close(open_sampler("cpu-time", COUNTING(.start_stopped = 1)));
    assert_sampler_refused("cpu-time", COUNTING(.period = 9999), ERANGE, "give at least");
    assert_sampler_refused("cpu-time", COUNTING(.attribution = TALLYHO_ATTRIBUTION_PRECISE),
                           EOPNOTSUPP, "precisely");
    assert_sampler_refused("cpu-time", COUNTING(.by_data_address = 1), EOPNOTSUPP, "data address");
}

TEST(instructions_have_no_data_address) {
    tallyho_sampler *sampler;
    tallyho_sampler_options options = COUNTING(.translate = TALLYHO_TRANSLATE_ALWAYS);
    options.size = sizeof options;
    if (tallyho_sampler_open(&sampler, "instructions", &options) < 0)
        skip_for_known_cause(tallyho_error(), NO_TRANSLATOR);
    tallyho_sampler_close(sampler);
    options.by_data_address = 1;
    assert_sampler_refused("instructions", options, EOPNOTSUPP, "data address");
}

#define TRIAL(test, trial)                                                                         \
    { #test "/" #trial, test, NULL, NULL, (void *)&(trial) }

int main(void) {
    unsetenv("TALLYHO_TRANSLATE");
    const struct CMUnitTest tests[] = {
        retried(TRIAL(reads_three_to_one, cpu_time)),
        retried(TRIAL(reads_three_to_one, cycles)),
        TRIAL(reads_three_to_one, page_faults),
        TRIAL(reads_three_to_one, instructions),
        TRIAL(reads_three_to_one, l1d_misses),
        retried(TRIAL(matches_a_set, cpu_time)),
        retried(TRIAL(matches_a_set, cycles)),
        TRIAL(matches_a_set, page_faults),
        TRIAL(matches_a_set, instructions),
        TRIAL(matches_a_set, l1d_misses),
        retried_test(samplers_on_one_thread_keep_apart),
        retried_test(cpu_time_has_the_programs_addresses_under_translation),
        cmocka_unit_test(a_callback_gets_both_addresses_in_order),
        cmocka_unit_test(nothing_is_sampled_while_stopped),
        cmocka_unit_test(a_sampler_says_what_it_does),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(a_timer_refuses_what_it_cannot_do),
        cmocka_unit_test(instructions_have_no_data_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
