/* The order of runs and the stopping rule, on subjects whose times are made up. */
#include "bench/runner.h"
#include "support/records.h"
#include "support/sets.h"
#include "support/shell.h"

#include <errno.h>

enum { MOST_CALLS = 4000 };

static struct world {
    uint64_t seed;
    double noise;         /* the width of the ordinary noise, as a share */
    double slowness[3];   /* added to each subject's time, as a share */
    uint64_t count_noise; /* in instructions */
    size_t fails_at, calls, translated_calls;
    size_t order[MOST_CALLS];
} world;

/* Every other run is slower, the machine drifts, and now and then a run is preempted. */
static uint64_t made_up_time(size_t subject) {
    double share = world.noise * (random_below(&world.seed, 1000) / 1000.0 +
                                  (double)(world.calls % 2) + (double)world.calls / 200);
    share += world.noise * (random_below(&world.seed, 10) == 0 ? 20 : 0);
    return (uint64_t)(1e6 * (1 + share) * (1 + world.slowness[subject]));
}

static int run_made_up(void *context, size_t subject, const struct th_pass *pass,
                       struct th_run_outcome *run) {
    (void)context;
    struct th_count count = {.name = "instructions", .origin = ORIGIN_TRANSLATED};
    if (pass->kind == PASS_TRANSLATED) {
        count.value = 1000000 + world.count_noise * world.translated_calls++;
    } else {
        world.order[world.calls++ % MOST_CALLS] = subject;
        count = (struct th_count){"wall-time", "", ORIGIN_CLOCK, UNIT_NS,
                                  .value = made_up_time(subject)};
    }
    run->figures.counts = th_figures_of(run->arena, &count, 1);
    return world.calls == world.fails_at ? -EINTR : 0;
}

static struct th_runner runner;
static json_t *saved; /* its latest result */

static int run_subjects(size_t count, tallyho_bench_options options) {
    static const struct th_subject_type made_up = {.free_events = "wall-time", .run = run_made_up};
    options.size = sizeof options;
    options.translate = TALLYHO_TRANSLATE_ALWAYS;
    th_runner_close(&runner);
    assert_int_equal(th_runner_open(&runner, &made_up, NULL, &options), 0);
    runner.seed = random_below(&world.seed, UINT32_MAX);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(th_runner_add(&runner, &(struct th_benchmark){.function = "f"}), 0);
    world.calls = world.translated_calls = 0;
    int status = th_runner_run(&runner);
    json_decref(saved);
    saved = json_of_record(&th_result_shape, runner.result);
    return status;
}

static size_t runs_of_first(void) {
    return json_array_size(at(saved, "benchmarks/0/runs"));
}

static const char *verdict(void) {
    return text_at(saved, "benchmarks/1/comparison/wall-time/verdict");
}

TEST(each_round_has_each_subject_once_and_all_orders_are_alike) {
    enum { ROUNDS = 1200 };
    world = (struct world){.seed = 1};
    assert_int_equal(run_subjects(3, (tallyho_bench_options){.runs = ROUNDS, .warmup = -1}), 0);
    assert_int_equal(runs_of_first(), ROUNDS);
    assert_int_equal(world.calls, 3 * ROUNDS);
    int seen[3][3] = {0};
    for (const size_t *round = world.order; round < world.order + world.calls; round += 3) {
        assert_int_equal(1 << round[0] | 1 << round[1] | 1 << round[2], 7);
        seen[round[0]][round[1]]++;
    }
    for (size_t first = 0; first < 3; first++) /* 200 each, give or take four deviations */
        for (size_t second = 0; second < 3; second++)
            if (first != second)
                assert_between(seen[first][second], 148, 252);
}

TEST(warm_up_runs_are_not_kept) {
    world = (struct world){.seed = 2};
    assert_int_equal(run_subjects(2, (tallyho_bench_options){.runs = 4, .warmup = 3}), 0);
    assert_int_equal(world.calls, 2 * (4 + 3));
    assert_int_equal(runs_of_first(), 4);
}

TEST(translated_runs_are_few_unless_their_counts_vary) {
    world = (struct world){.seed = 3};
    assert_int_equal(run_subjects(1, (tallyho_bench_options){.runs = 20}), 0);
    assert_int_equal(number_at(saved, "benchmarks/0/statistics/instructions/runs"), 3);
    world.count_noise = 1000;
    assert_int_equal(run_subjects(1, (tallyho_bench_options){.runs = 20}), 0);
    assert_int_equal(number_at(saved, "benchmarks/0/statistics/instructions/runs"), 10);
    assert_int_equal(runs_of_first(), 20);
}

TEST(it_stops_when_the_estimate_is_tight_or_the_budget_ends) {
    const uint64_t hour = 3600 * NS_PER_SECOND;
    world = (struct world){.seed = 4};
    assert_int_equal(run_subjects(2, (tallyho_bench_options){.budget_ns = hour}), 0);
    assert_int_equal(runs_of_first(), 10);
    world.noise = 0.02;
    assert_int_equal(run_subjects(2, (tallyho_bench_options){.budget_ns = hour}), 0);
    assert_true(runs_of_first() > 10);
    assert_true(number_at(saved, "benchmarks/1/comparison/wall-time/high") <
                1.025 * number_at(saved, "benchmarks/1/comparison/wall-time/low"));
    assert_int_equal(run_subjects(2, (tallyho_bench_options){.budget_ns = 1}), 0);
    assert_int_equal(runs_of_first(), 2);
}

/* With noise of 20%, the least difference of 1% is no help. */
TEST(stopping_early_raises_few_false_alarms_and_misses_no_real_difference) {
    const tallyho_bench_options options = {.precision = 0.15, .budget_ns = 3600 * NS_PER_SECOND};
    world = (struct world){.seed = 5, .noise = 0.2};
    int alarms = 0;
    for (int trial = 0; trial < 100; trial++) {
        assert_int_equal(run_subjects(2, options), 0);
        alarms += strcmp(verdict(), "no difference shown") != 0;
    }
    assert_between(alarms, 0, 5);
    world.slowness[1] = 0.5;
    for (int trial = 0; trial < 10; trial++) {
        assert_int_equal(run_subjects(2, options), 0);
        assert_string_equal(verdict(), "slower");
    }
}

TEST(an_interruption_keeps_the_runs_so_far) {
    world = (struct world){.seed = 6, .fails_at = 8};
    assert_int_equal(run_subjects(2, (tallyho_bench_options){.runs = 9, .warmup = -1}), -EINTR);
    assert_int_equal(runs_of_first() + json_array_size(at(saved, "benchmarks/1/runs")), 7);
    assert_true(json_is_true(at(saved, "interrupted")));
    assert_int_equal(number_at(saved, "benchmarks/1/counts/wall-time/value"), 1000000);
}

static int close_runner(void **state) {
    (void)state;
    th_runner_close(&runner);
    json_decref(saved);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_round_has_each_subject_once_and_all_orders_are_alike),
        cmocka_unit_test(warm_up_runs_are_not_kept),
        cmocka_unit_test(translated_runs_are_few_unless_their_counts_vary),
        cmocka_unit_test(it_stops_when_the_estimate_is_tight_or_the_budget_ends),
        cmocka_unit_test(stopping_early_raises_few_false_alarms_and_misses_no_real_difference),
        cmocka_unit_test(an_interruption_keeps_the_runs_so_far),
    };
    return cmocka_run_group_tests(tests, NULL, close_runner);
}
