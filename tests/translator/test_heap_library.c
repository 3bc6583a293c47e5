/* The heap events of sets, series and benchmarks of functions. */
#include "support/samplers.h"
#include "support/sets.h"
#include "support/translation.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *take(size_t bytes) {
    void *volatile block = malloc(bytes);
    return block;
}

static void use(size_t bytes) {
    free(take(bytes));
}

/* The count is taken before cmocka can allocate. */
#define assert_counts(how, counters, ...)                                                          \
    do {                                                                                           \
        uint64_t found[3], expected[3] = {__VA_ARGS__};                                            \
        assert_int_equal(tallyho_counters_##how(counters, found), 0);                              \
        for (size_t i = 0; i < 3; i++)                                                             \
            assert_int_equal(found[i], expected[i]);                                               \
    } while (0)

TEST(a_sets_peak_is_the_rise_since_its_start_or_its_last_difference) {
    void *unknown = take(1 << 20);
    tallyho_counters *set = open_translated("@heap");
    assert_counts(read, set, 0, 0, 0);
    free(unknown);
    void *kept = take(1000);
    use(5000);
    assert_counts(difference, set, 2, 6000, 6000);
    use(300);
    assert_counts(read, set, 3, 6300, 6000);
    use(200);
    assert_counts(difference, set, 2, 500, 300);
    tallyho_counters_reset(set);
    free(kept);
    use(1100);
    assert_counts(read, set, 1, 1100, 100);
    tallyho_counters_stop(set);
    use(1 << 20);
    assert_counts(difference, set, 1, 1100, 100);
    assert_counts(difference, set, 0, 0, 0);
    tallyho_counters_start(set);
    use(10);
    assert_counts(difference, set, 1, 10, 10);
    tallyho_counters_close(set);
}

TEST(sets_and_series_do_not_disturb_each_other) {
    tallyho_counters *first = open_translated("@heap");
    tallyho_series *series;
    assert_int_equal(tallyho_series_open(&series, "steps", first, 2), 0);
    use(900);
    tallyho_counters *second = open_translated("@heap");
    use(50);
    assert_counts(difference, second, 1, 50, 50);
    assert_counts(difference, first, 2, 950, 900);
    tallyho_series_sample(series);
    use(70);
    tallyho_series_sample(series);
    tallyho_counters_close(second);
    tallyho_counters_close(first);
    uint64_t values[3];
    tallyho_series_get(series, 0, values);
    assert_int_equal(values[2], 900);
    tallyho_series_get(series, 1, values);
    assert_int_equal(values[2], 70);
    tallyho_series_close(series);
}

static pthread_barrier_t turn;
static void *handed;
static uint64_t freers_counts[3];

static void *free_handed(void *unused) {
    tallyho_counters *set = open_translated("@heap");
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    free(handed);
    use(40);
    tallyho_counters_read(set, freers_counts);
    pthread_barrier_wait(&turn);
    tallyho_counters_close(set);
    return unused;
}

TEST(a_block_is_its_threads_whoever_frees_it) {
    pthread_t thread;
    tallyho_counters_close(open_translated("@heap")); /* any skip comes before the thread */
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&thread, NULL, free_handed, NULL);
    pthread_barrier_wait(&turn);
    tallyho_counters *set = open_translated("@heap");
    handed = take(1000);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    use(1500);
    assert_counts(read, set, 2, 2500, 1500);
    tallyho_counters_close(set);
    pthread_join(thread, NULL);
    assert_int_equal(freers_counts[2], 40);
}

TEST(a_set_goes_on_in_the_child_of_a_fork) {
    tallyho_counters *set = open_translated("peak-heap");
    void *kept = take(1 << 20), *dropped = take(1 << 20);
    uint64_t peak = 0;
    int status;
    if (fork() == 0) {
        free(dropped);
        use(3 << 20);
        _exit(tallyho_counters_read(set, &peak) != 0 || peak != 4 << 20);
    }
    wait(&status);
    tallyho_counters_read(set, &peak);
    tallyho_counters_close(set);
    assert_int_equal(status, 0);
    assert_int_equal(peak, 2 << 20);
    free(kept);
    free(dropped);
}

TEST(a_thread_can_sample_its_allocations) {
    uint64_t samples = 0;
    tallyho_sampler *sampler;
    tallyho_sampler_options options = {
        .size = sizeof options, .period = 10, .callback = count_samples, .user_data = &samples};
    need_translator();
    assert_int_equal(tallyho_sampler_open(&sampler, "allocations", &options), 0);
    for (int i = 0; i < 2500; i++)
        use(8);
    tallyho_sampler_close(sampler);
    assert_int_equal(samples, 250);
}

static void use_two(void *unused) {
    (void)unused;
    void *first = take(100);
    use(28);
    free(first);
}

TEST(a_benchmarks_peak_is_not_shared_out_among_its_calls) {
    static const char *const events[] = {"allocations", "allocated-bytes", "peak-heap"};
    static const double expected[] = {2, 128, 128};
    tallyho_bench *bench;
    tallyho_bench_options options = {.size = sizeof options, .runs = 2, .events = "@heap"};
    need_translator();
    assert_int_equal(tallyho_bench_open(&bench, &options), 0);
    assert_int_equal(tallyho_bench_add(bench, "two", use_two, NULL, NULL), 0);
    assert_int_equal(tallyho_bench_run(bench), 0);
    for (size_t i = 0; i < 3; i++) {
        tallyho_bench_figure figure = {.size = sizeof figure};
        assert_int_equal(tallyho_bench_get(bench, 0, events[i], &figure), 0);
        assert_true(figure.median == expected[i]);
    }
    tallyho_bench_close(bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sets_peak_is_the_rise_since_its_start_or_its_last_difference),
        cmocka_unit_test(sets_and_series_do_not_disturb_each_other),
        cmocka_unit_test(a_block_is_its_threads_whoever_frees_it),
        cmocka_unit_test(a_set_goes_on_in_the_child_of_a_fork),
        cmocka_unit_test(a_thread_can_sample_its_allocations),
        cmocka_unit_test(a_benchmarks_peak_is_not_shared_out_among_its_calls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
