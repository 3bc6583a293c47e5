/* Series of counter differences. */
#include "programs/scenarios.h"
#include "result/series.h"
#include "support/shell.h"
#include "support/testing.h"

#include <errno.h>
#include <pthread.h>
#include <tallyho.h>

/* The most page faults that the first run of some code may add. */
enum { STRAY_FAULTS = 30 };

static tallyho_counters *counters;
static tallyho_series *series;

static void open_series(const char *events, size_t capacity) {
    tallyho_counters_options options = {.size = sizeof options, .allow_unavailable = 1};
    assert_int_equal(tallyho_counters_open(&counters, events, &options), 0);
    assert_int_equal(tallyho_series_open(&series, "loop", counters, capacity), 0);
}

static int close_series(void **state) {
    (void)state;
    tallyho_series_close(series);
    tallyho_counters_close(counters);
    series = NULL;
    counters = NULL;
    return 0;
}

static uint64_t first_value(size_t index) {
    uint64_t values[4];
    assert_int_equal(tallyho_series_get(series, index, values), 0);
    return values[0];
}

static json_t *saved(void) {
    assert_int_equal(tallyho_series_save(series, "series.json"), 0);
    return at(load_result("series.json"), "series/loop");
}

static void samples_are_differences(void **state) {
    (void)state;
    char *pages[] = {fresh_pages(100), fresh_pages(200), fresh_pages(400), fresh_pages(300)};
    open_series("page-faults", 8);
    touch(pages[0], 100);
    tallyho_series_sample(series);
    touch(pages[1], 200);
    tallyho_counters_reset(counters); /* which is no business of the series */
    tallyho_series_sample(series);
    touch(pages[2], 400);
    tallyho_series_skip(series);
    touch(pages[3], 300);
    tallyho_series_sample(series);

    assert_int_equal(tallyho_series_length(series), 3);
    json_t *result = saved();
    for (size_t i = 0; i < 3; i++) {
        assert_in_range(first_value(i), 100 * (i + 1), 100 * (i + 1) + STRAY_FAULTS);
        assert_int_equal(number_atf(result, "counts/page-faults/values/%zu", i), first_value(i));
    }
    assert_string_equal(text_at(result, "counts/page-faults/source"), "kernel");
}

static void samples_leave_no_gaps(void **state) {
    (void)state;
    open_series("ticks", 1000);
    uint64_t before = tallyho_clock_ticks();
    tallyho_series_skip(series);
    uint64_t first = tallyho_clock_ticks(), last = first, sum = 0;
    for (int i = 0; i < 1000; i++) {
        last = tallyho_clock_ticks();
        tallyho_series_sample(series);
    }
    uint64_t after = tallyho_clock_ticks();
    for (size_t i = 0; i < 1000; i++)
        sum += first_value(i);
    assert_in_range(sum, last - first, after - before);
}

static void the_loop_neither_allocates_nor_writes(void **state) {
    (void)state;
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer has its own malloc() and its own page faults");
#endif
    assert_string_equal(shell_expecting(0, "series_loop").out,
                        "0 allocations, 0 writes, few faults\n");
}

static void a_full_series_keeps_its_first_samples(void **state) {
    (void)state;
    open_series("ticks", 2);
    assert_int_equal(tallyho_series_sample(series), 0);
    assert_int_equal(tallyho_series_sample(series), 0);
    uint64_t second = first_value(1);
    for (int i = 0; i < 3; i++)
        assert_int_equal(tallyho_series_sample(series), -ENOSPC);
    assert_int_equal(tallyho_series_length(series), 2);
    assert_int_equal(first_value(1), second);
    assert_int_equal(number_at(saved(), "dropped"), 3);
    assert_contains(shell_expecting(0, "tallyho report series.json").out,
                    "dropped 3 later samples");
}

static void a_series_outlives_its_set(void **state) {
    (void)state;
    open_series("cpu-time,wall-time,load-bytes", 4);
    usleep(1000);
    assert_int_equal(tallyho_series_sample(series), 0);
    tallyho_counters_close(counters);
    counters = NULL;

    uint64_t values[3];
    assert_int_equal(tallyho_series_get(series, 0, values), 0);
    assert_true(values[1] >= 990000);
    assert_true(values[2] == TALLYHO_UNAVAILABLE);
    json_t *result = saved();
    assert_true(json_is_null(at(result, "counts/load-bytes/values/0")));
    assert_true(*text_at(result, "counts/load-bytes/reason"));
    assert_near(number_at(result, "metrics/cpus-used/values/0"),
                (double)values[0] / (double)values[1], 1e-9);
}

static void an_empty_series_says_so(void **state) {
    (void)state;
    open_series("ticks", 1);
    assert_int_equal(json_array_size(at(saved(), "time_ns")), 0);
    assert_contains(shell_expecting(0, "tallyho report series.json").out, "has no samples");
}

static void a_metric_of_scaled_counts_is_marked(void **state) {
    (void)state;
    struct th_layout *layout = calloc(1, th_layout_size(2));
    assert_non_null(layout);
    *layout = (struct th_layout){
        .event_count = 2, .word_count = 4, .level_word = NO_WORD, .heap = NO_WORD};
    layout->formulas[0] = (struct th_formula){
        .name = "instructions", .origin = ORIGIN_HARDWARE, .term_count = 1, .terms = {{0, 2, 1}}};
    layout->formulas[1] = (struct th_formula){
        .name = "cycles", .origin = ORIGIN_HARDWARE, .term_count = 1, .terms = {{1, NO_WORD, 1}}};
    /* The time, both counts, and how long the first ran and waited. */
    uint64_t rows[] = {1, 300, 100, 40, 0, 2, 50, 100, 10, 30};
    struct th_arena arena = {0};
    struct th_series made =
        th_series_of(&arena, "loop", &(struct th_samples){layout, .count = 2, .rows = rows}, 0);
    free(layout);
    const struct th_series_column *ipc = TH_FIND(made.metrics, "ipc");
    assert_near(th_real_of(ipc->values.at[0]), 3, 0);
    assert_near(th_real_of(ipc->coverages.at[0]), 1, 0);
    assert_near(th_real_of(ipc->values.at[1]), 2, 0);
    assert_near(th_real_of(ipc->coverages.at[1]), 0.25, 0);
    th_arena_free(&arena);
}

static void *sample_elsewhere(void *status) {
    *(int *)status = tallyho_series_sample(series);
    return NULL;
}

static void misuse_fails_cleanly(void **state) {
    (void)state;
    open_series("ticks", 1);
    tallyho_series *other = series;
    assert_int_equal(tallyho_series_open(&other, "x", counters, 0), -EINVAL);
    assert_null(other);
    assert_int_equal(tallyho_series_open(&other, NULL, counters, 1), -EINVAL);
    assert_int_equal(tallyho_series_open(&other, "x", counters, SIZE_MAX / 8), -ENOMEM);
    assert_int_equal(tallyho_series_sample(NULL), -EINVAL);
    assert_int_equal(tallyho_series_write(NULL, stdout, TALLYHO_FORMAT_CSV), -EINVAL);
    assert_int_equal(tallyho_series_save(series, "no/series.json"), -ENOENT);

    pthread_t thread;
    int status = 0;
    assert_int_equal(pthread_create(&thread, NULL, sample_elsewhere, &status), 0);
    pthread_join(thread, NULL);
    assert_int_equal(status, -EPERM);
    uint64_t value;
    assert_int_equal(tallyho_series_get(series, 0, &value), -ERANGE);
    assert_int_equal(tallyho_series_sample(series), 0);
    assert_int_equal(tallyho_series_get(series, 0, NULL), -EINVAL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(samples_are_differences, close_series),
        cmocka_unit_test_teardown(samples_leave_no_gaps, close_series),
        cmocka_unit_test(the_loop_neither_allocates_nor_writes),
        cmocka_unit_test_teardown(a_full_series_keeps_its_first_samples, close_series),
        cmocka_unit_test_teardown(a_series_outlives_its_set, close_series),
        cmocka_unit_test_teardown(an_empty_series_says_so, close_series),
        cmocka_unit_test(a_metric_of_scaled_counts_is_marked),
        cmocka_unit_test_teardown(misuse_fails_cleanly, close_series),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
