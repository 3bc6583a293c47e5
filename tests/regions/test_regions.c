/* Regions on one thread: calls, times, declared work and mismatched ends. */
#include "support/shell.h"
#include "support/testing.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <tallyho.h>
#include <time.h>

static int start(void **state) {
    return enter_plain_scratch(state) ?: setenv("TALLYHO_QUIET", "1", 1);
}

static int clear(void **state) {
    (void)state;
    return tallyho_regions_clear();
}

static json_t *figures(void) {
    assert_int_equal(tallyho_regions_save("regions.json"), 0);
    return load_result("regions.json");
}

static double inclusive(json_t *result, const char *region, const char *event) {
    return number_atf(result, "regions/%s/counts/%s/value", region, event);
}

static double exclusive(json_t *result, const char *region, const char *event) {
    return number_atf(result, "regions/%s/exclusive/%s/value", region, event);
}

static void spin_ns(uint64_t ns) {
    for (uint64_t end = system_ns(CLOCK_MONOTONIC_RAW) + ns; system_ns(CLOCK_MONOTONIC_RAW) < end;)
        continue;
}

static void nested_times_add_up(void **state) {
    (void)state;
    for (int i = 0; i < 7; i++) {
        TALLYHO_BEGIN("outer");
        for (int j = 0; j < 3; j++) {
            TALLYHO_SCOPE("left");
            spin_ns(2000);
        }
        TALLYHO_BEGIN("right");
        spin_ns(2000);
        TALLYHO_END("right");
        TALLYHO_END("outer");
    }
    json_t *result = figures();
    assert_int_equal(json_array_size(at(result, "regions")), 3);
    assert_int_equal(number_at(result, "regions/outer/calls"), 7);
    assert_int_equal(number_at(result, "regions/left/calls"), 21);
    assert_int_equal(number_at(result, "regions_total/calls"), 35);
    assert_string_equal(text_at(result, "regions/0/name"), "outer");
    assert_string_equal(text_at(result, "regions/left/parent"), "outer");
    assert_null(at(result, "regions/outer/parent"));
    assert_null(at(result, "warnings"));

    double whole = inclusive(result, "outer", "ticks");
    assert_int_equal(whole, exclusive(result, "outer", "ticks") +
                                inclusive(result, "left", "ticks") +
                                inclusive(result, "right", "ticks"));
    assert_int_equal(number_at(result, "regions_total/counts/ticks/value"), whole);
    assert_near(number_at(result, "regions/left/share"), inclusive(result, "left", "ticks") / whole,
                1e-9);
    assert_near(number_at(result, "regions/outer/inclusive_share"), 1, 0);
    assert_true(number_at(result, "probe_cost/counts/wall-time/value") > 0);
}

static void time_agrees_with_the_system_clock(void **state) {
    (void)state;
    uint64_t before = system_ns(CLOCK_MONOTONIC_RAW);
    TALLYHO_BEGIN("spin");
    spin_ns(20000000);
    TALLYHO_END("spin");
    uint64_t elapsed = system_ns(CLOCK_MONOTONIC_RAW) - before;
    json_t *result = figures();
    assert_between(inclusive(result, "spin", "wall-time"), 20000000 * 0.99, (double)elapsed * 1.01);
    assert_string_equal(text_at(result, "regions/spin/counts/wall-time/source"), "clock");
    assert_int_equal(number_at(result, "regions/spin/call_ns/p50"),
                     inclusive(result, "spin", "wall-time"));
}

static void odd(int n);

static void even(int n) {
    TALLYHO_SCOPE("even");
    tallyho_region_work(1, 0);
    if (n > 0)
        odd(n - 1);
}

static void odd(int n) {
    TALLYHO_SCOPE("odd");
    tallyho_region_work(100, 0);
    even(n - 1);
}

static void recursion_counts_nothing_twice(void **state) {
    (void)state;
    even(10);
    json_t *result = figures();
    assert_int_equal(number_at(result, "regions/even/calls"), 6);
    assert_int_equal(number_at(result, "regions/odd/calls"), 5);
    assert_int_equal(inclusive(result, "even", "flops"), 506);
    assert_int_equal(inclusive(result, "odd", "flops"), 505);
    assert_int_equal(exclusive(result, "even", "flops"), 6);
    assert_int_equal(inclusive(result, "even", "ticks"),
                     exclusive(result, "even", "ticks") + exclusive(result, "odd", "ticks"));
    assert_int_equal(inclusive(result, "even", "wall-time"),
                     number_at(result, "regions/even/call_ns/max"));
}

static void depth_has_no_limit(void **state) {
    (void)state;
    enum { DEPTH = 300000 };
    for (int i = 0; i < DEPTH; i++) {
        TALLYHO_BEGIN("deep");
        tallyho_region_work(1, 0);
    }
    assert_int_equal(number_at(figures(), "regions/deep/open"), DEPTH);
    for (int i = 0; i < DEPTH; i++)
        TALLYHO_END("deep");
    json_t *result = figures();
    assert_int_equal(number_at(result, "regions/deep/calls"), DEPTH);
    assert_int_equal(inclusive(result, "deep", "flops"), DEPTH);
    assert_null(at(result, "regions/deep/open"));
}

/* The compiler knows the name in each inlined copy, but all the copies share the macros' sites. */
static inline __attribute__((always_inline)) void run_named(const char *name) {
    TALLYHO_BEGIN(name);
    TALLYHO_END(name);
    TALLYHO_SCOPE(name);
}

static void names_may_be_made_at_run_time(void **state) {
    (void)state;
    char name[32];
    for (int i = 0; i < 30; i++) {
        snprintf(name, sizeof name, "step-%d", i % 3);
        TALLYHO_SCOPE(name);
        memset(name, 'x', sizeof name - 1);
    }
    run_named("step-0");
    run_named("other");
    json_t *result = figures();
    assert_int_equal(json_array_size(at(result, "regions")), 4);
    assert_int_equal(number_at(result, "regions/step-0/calls"), 12);
    assert_int_equal(number_at(result, "regions/step-2/calls"), 10);
    assert_int_equal(number_at(result, "regions/other/calls"), 2);
    assert_null(at(result, "warnings"));
}

static void a_name_may_be_empty_or_huge(void **state) {
    (void)state;
    static char huge[2 << 20];
    memset(huge, 'n', sizeof huge - 1);
    TALLYHO_BEGIN(huge);
    run_named("");
    spin_ns(2000);
    TALLYHO_END(huge);
    json_t *result = figures();
    assert_string_equal(text_at(result, "regions/0/name"), huge);
    assert_string_equal(text_at(result, "regions/1/name"), "");
    assert_int_equal(number_at(result, "regions/1/calls"), 2);
}

static int ascending(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Each call lasts between what clocks inside and around it say, so the Nth shortest does too. */
static void percentiles_match_a_sorted_list(void **state) {
    (void)state;
    enum { CALLS = 1000 };
    uint64_t inside[CALLS], around[CALLS], seed = 1;
    for (int i = 0; i < CALLS; i++) {
        uint64_t ns = (uint64_t)(1000 + random_below(&seed, 1000)) << random_below(&seed, 8);
        uint64_t before = tallyho_clock_ticks();
        TALLYHO_BEGIN("call");
        uint64_t first = tallyho_clock_ticks();
        spin_ns(ns);
        inside[i] = tallyho_clock_ticks() - first;
        TALLYHO_END("call");
        around[i] = tallyho_clock_ticks() - before;
    }
    qsort(inside, CALLS, sizeof *inside, ascending);
    qsort(around, CALLS, sizeof *around, ascending);
    static const struct {
        const char *name;
        int rank;
        double error;
    } wanted[] = {{"min", 1, 0},
                  {"p50", 500, 1. / 32},
                  {"p90", 900, 1. / 32},
                  {"p99", 990, 1. / 32},
                  {"max", 1000, 0}};
    json_t *result = figures();
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        double least = (double)tallyho_clock_ticks_to_ns(inside[wanted[i].rank - 1]);
        double most = (double)tallyho_clock_ticks_to_ns(around[wanted[i].rank - 1]);
        assert_between(number_atf(result, "regions/call/call_ns/%s", wanted[i].name),
                       least * (1 - wanted[i].error) - 1, most * (1 + wanted[i].error) + 1);
    }
}

/* The first calls are kept in a list, and move to a histogram when that is full. */
static void every_number_of_calls_keeps_its_lengths(void **state) {
    (void)state;
    enum { MOST_CALLS = 70, LONG_NS = 20000 };
    char name[16];
    for (int round = 0; round < 2; round++) {
        tallyho_regions_clear();
        for (int calls = 10; calls <= MOST_CALLS; calls++) {
            snprintf(name, sizeof name, "calls-%d", calls);
            for (int i = 0; i < calls; i++) {
                tallyho_region_begin(name);
                spin_ns(i <= calls / 2 ? LONG_NS : 0);
                tallyho_region_end(name);
            }
        }
        json_t *regions = at(figures(), "regions"), *region;
        assert_int_equal(json_array_size(regions), MOST_CALLS - 9);
        size_t i;
        json_array_foreach (regions, i, region) {
            double binned = 0;
            for (size_t bin = 0; bin < json_array_size(at(region, "call_histogram/calls")); bin++)
                binned += number_atf(region, "call_histogram/calls/%zu", bin);
            snprintf(name, sizeof name, "calls-%.0f", binned);
            assert_string_equal(text_at(region, "name"), name);
            assert_near(number_at(region, "calls"), binned, 0);
            assert_true(number_at(region, "call_ns/p50") > 0.9 * LONG_NS);
        }
    }
}

static void *make_calls(void *calls) {
    for (int i = 0; i < *(const int *)calls; i++) {
        tallyho_region_begin("threaded");
        spin_ns(20000);
        tallyho_region_end("threaded");
    }
    return NULL;
}

/* The first threads end on either side of their 32nd call. The last ones take over the row of an
 * ended thread, and pass it between them. */
static void lengths_add_up_across_threads(void **state) {
    (void)state;
    int total = 0;
    for (int i = 0; i < 330; i++) {
        int calls = i < 8 ? 29 + i : 1;
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, make_calls, &calls), 0);
        pthread_join(thread, NULL);
        total += calls;
    }
    json_t *region = at(figures(), "regions/threaded");
    double binned = 0;
    for (size_t bin = 0; bin < json_array_size(at(region, "call_histogram/calls")); bin++)
        binned += number_atf(region, "call_histogram/calls/%zu", bin);
    assert_int_equal(binned, total);
    assert_int_equal(number_at(region, "calls"), total);
    assert_true(number_at(region, "threads/256/merged") > 33);
    assert_true(number_at(region, "call_ns/p50") > 0.9 * 20000);
}

static void declared_work_gives_rates(void **state) {
    (void)state;
    assert_int_equal(tallyho_region_work(1, 1), -EINVAL);
    TALLYHO_BEGIN("solver");
    tallyho_region_work(5, 0);
    TALLYHO_BEGIN("kernel");
    tallyho_region_work(UINT64_C(6000000000), 8000);
    spin_ns(2000);
    TALLYHO_END("kernel");
    run_named("idle");
    TALLYHO_END("solver");
    json_t *result = figures();
    assert_int_equal(inclusive(result, "solver", "flops"), 6000000005);
    assert_int_equal(exclusive(result, "solver", "flops"), 5);
    assert_int_equal(number_at(result, "regions_total/counts/flops/value"), 6000000005);
    assert_string_equal(text_at(result, "regions/kernel/counts/bytes/source"), "declared");
    assert_null(at(result, "regions/idle/counts/flops"));
    assert_near(number_at(result, "regions/kernel/metrics/bytes-per-tick/value"),
                8000 / inclusive(result, "kernel", "ticks"), 1e-9);
    assert_near(number_at(result, "regions/kernel/metrics/gflops/value"),
                6e9 / inclusive(result, "kernel", "wall-time"), 1e-9);
}

static void a_stray_end_changes_nothing(void **state) {
    (void)state;
    TALLYHO_BEGIN("kept");
    assert_int_equal(tallyho_region_end("stray"), -EINVAL);
    assert_contains(tallyho_error(), "\"stray\"");
    assert_int_equal(tallyho_region_end("kept"), 0);
    assert_int_equal(tallyho_region_end("stray"), -EINVAL);
    json_t *result = figures();
    assert_int_equal(json_array_size(at(result, "regions")), 1);
    assert_int_equal(number_at(result, "regions/kept/calls"), 1);
    assert_contains(text_at(result, "warnings/0"), "\"stray\" was ended 2 times");
}

static void an_early_end_closes_what_is_inside(void **state) {
    (void)state;
    TALLYHO_BEGIN("around");
    TALLYHO_BEGIN("forgotten");
    assert_int_equal(tallyho_region_end("around"), -EINVAL);
    assert_contains(tallyho_error(), "\"forgotten\"");
    run_named("after");
    json_t *result = figures();
    assert_null(at(result, "regions/around/open"));
    assert_null(at(result, "regions/forgotten/open"));
    assert_null(at(result, "regions/after/parent"));
    assert_contains(text_at(result, "warnings/0"), "\"forgotten\" was left open 1 time");
}

static void many_mismatches_make_few_warnings(void **state) {
    (void)state;
    for (int i = 0; i < 500; i++) {
        char name[32];
        snprintf(name, sizeof name, "stray-%d", i);
        TALLYHO_END(name);
    }
    json_t *result = figures();
    assert_int_equal(json_array_size(at(result, "warnings")), 21);
    assert_contains(text_at(result, "warnings/20"), "more regions");
}

static void clearing_keeps_open_regions_open(void **state) {
    (void)state;
    run_named("gone");
    TALLYHO_BEGIN("open");
    tallyho_region_work(7, 7);
    spin_ns(2000000);
    uint64_t before = tallyho_clock_ticks();
    tallyho_regions_clear();
    uint64_t after = tallyho_clock_ticks();
    tallyho_region_work(3, 0);
    uint64_t least = tallyho_clock_ticks() - after;
    assert_int_equal(tallyho_region_end("open"), 0);
    uint64_t most = tallyho_clock_ticks() - before;
    json_t *result = figures();
    assert_int_equal(json_array_size(at(result, "regions")), 1);
    assert_int_equal(number_at(result, "regions/open/calls"), 1);
    assert_int_equal(inclusive(result, "open", "flops"), 3);
    assert_between(inclusive(result, "open", "ticks"), least, most);
    assert_int_equal(number_at(result, "regions/open/call_ns/max"),
                     inclusive(result, "open", "wall-time"));
}

static void bad_arguments_fail_and_leave_errno_alone(void **state) {
    (void)state;
    errno = EDOM;
    run_named("first use of a name");
    int statuses[] = {tallyho_region_begin(NULL),
                      tallyho_region_end(NULL),
                      tallyho_region_end("never begun"),
                      tallyho_regions_write(NULL, TALLYHO_FORMAT_TABLE),
                      tallyho_regions_write(stdout, (tallyho_format)99),
                      tallyho_regions_save(NULL),
                      tallyho_regions_add_events(NULL),
                      tallyho_regions_print_on_signal(SIGSEGV),
                      tallyho_regions_print_on_signal(-1)};
    int save_status = tallyho_regions_save("no/such/folder.json");
    int events_status = tallyho_regions_add_events("page-faults");
    assert_int_equal(errno, EDOM);
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        assert_int_equal(statuses[i], -EINVAL);
    assert_int_equal(save_status, -ENOENT);
    assert_int_equal(events_status, -EBUSY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(nested_times_add_up, clear),
        cmocka_unit_test_setup(time_agrees_with_the_system_clock, clear),
        cmocka_unit_test_setup(recursion_counts_nothing_twice, clear),
        cmocka_unit_test_setup(depth_has_no_limit, clear),
        cmocka_unit_test_setup(names_may_be_made_at_run_time, clear),
        cmocka_unit_test_setup(percentiles_match_a_sorted_list, clear),
        cmocka_unit_test_setup(every_number_of_calls_keeps_its_lengths, clear),
        cmocka_unit_test_setup(lengths_add_up_across_threads, clear),
        cmocka_unit_test_setup(declared_work_gives_rates, clear),
        cmocka_unit_test_setup(a_stray_end_changes_nothing, clear),
        cmocka_unit_test_setup(an_early_end_closes_what_is_inside, clear),
        cmocka_unit_test_setup(many_mismatches_make_few_warnings, clear),
        cmocka_unit_test_setup(clearing_keeps_open_regions_open, clear),
        cmocka_unit_test_setup(bad_arguments_fail_and_leave_errno_alone, clear),
        cmocka_unit_test_setup(a_name_may_be_empty_or_huge, clear),
    };
    return cmocka_run_group_tests(tests, start, leave_scratch);
}
