/* A set's life, on events that every machine has. */
#include "support/sets.h"
#include "support/translation.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PAGES = 1000 };

static void touch_pages(size_t count) {
    size_t page = (size_t)getpagesize();
    char *memory =
        mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    madvise(memory, count * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < count; i++)
        ((volatile char *)memory)[i * page] = 1;
    munmap(memory, count * page);
}

/* The test's own code takes a few faults, and a sanitizer's shadow memory many. */
static void assert_faults(uint64_t value, uint64_t pages) {
#ifdef TALLYHO_SANITIZED
    assert_in_range(value, pages, 5 * pages + 400);
#else
    assert_in_range(value, pages, pages + 100);
#endif
}

TEST(faults_are_counted_across_stop_start_and_reset) {
    tallyho_counters *counters = open_set("page-faults");
    touch_pages(PAGES);
    assert_ok(tallyho_counters_stop(counters));
    assert_ok(tallyho_counters_stop(counters));
    uint64_t frozen = total_of(counters, 0);
    assert_faults(frozen, PAGES);
    touch_pages(PAGES);
    assert_int_equal(total_of(counters, 0), frozen);

    assert_ok(tallyho_counters_start(counters));
    touch_pages(PAGES);
    assert_ok(tallyho_counters_start(counters));
    assert_faults(total_of(counters, 0) - frozen, PAGES);
    assert_ok(tallyho_counters_stop(counters));
    assert_ok(tallyho_counters_reset(counters));
    assert_int_equal(total_of(counters, 0), 0);
    tallyho_counters_close(counters);
}

TEST(differences_add_up_to_the_total) {
    tallyho_counters *counters = open_set("page-faults");
    uint64_t part, sum = 0;
    for (uint64_t pages = PAGES; pages > 0; pages /= 4) {
        touch_pages(pages);
        assert_ok(tallyho_counters_difference(counters, &part));
        assert_faults(part, pages);
        sum += part;
    }
    assert_ok(tallyho_counters_stop(counters));
    assert_ok(tallyho_counters_difference(counters, &part));
    assert_int_equal(sum + part, total_of(counters, 0));
    tallyho_counters_close(counters);
}

TEST(a_set_can_start_stopped) {
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options, .start_stopped = 1};
    assert_ok(tallyho_counters_open(&counters, "page-faults,wall-time", &options));
    touch_pages(PAGES);
    assert_int_equal(total_of(counters, 0) + total_of(counters, 1), 0);
    assert_ok(tallyho_counters_start(counters));
    touch_pages(PAGES);
    assert_faults(total_of(counters, 0), PAGES);
    tallyho_counters_close(counters);
}

TEST(sleep_is_switches_and_wall_time_but_not_cpu_time) {
    uint64_t wall = system_ns(CLOCK_MONOTONIC), cpu = system_ns(CLOCK_THREAD_CPUTIME_ID), values[3];
    tallyho_counters *counters = open_set("context-switches,wall-time,cpu-time");
    for (int i = 0; i < 20; i++)
        usleep(2000);
    assert_ok(tallyho_counters_read(counters, values));
    assert_in_range(values[0], 15, 1000);
    assert_in_range(values[1], 40000000, system_ns(CLOCK_MONOTONIC) - wall);
    assert_in_range(values[2], 1, system_ns(CLOCK_THREAD_CPUTIME_ID) - cpu);
    tallyho_counters_close(counters);
}

TEST(each_value_says_where_it_came_from) {
    tallyho_counters *counters = open_set("Duration_Time,max-rss,load-bytes,cycles");
    assert_string_equal(info_of(counters, 0).name, "wall-time");
    assert_string_equal(info_of(counters, 0).source, "clock");
    assert_string_equal(info_of(counters, 0).unit, "ns");
    assert_string_equal(info_of(counters, 1).source, "kernel");
    assert_string_equal(info_of(counters, 1).unit, "bytes");
    assert_in_range(total_of(counters, 1), 100000, UINT64_C(1) << 34);
    assert_true(info_of(counters, 2).coverage == 0);
    if (strcmp(info_of(counters, 3).source, "hardware") != 0) {
        assert_string_equal(info_of(counters, 3).source, "estimated");
        assert_contains(info_of(counters, 3).note, "user time at the measured ");
    }
    tallyho_event_info info = {.size = sizeof info};
    assert_int_equal(tallyho_counters_describe(counters, 4, &info), -ERANGE);
    assert_contains(dump_of(counters), "set: running, 4 events");
    assert_contains(dump_of(counters), "event 2: load-bytes, unavailable; ");
    tallyho_counters_close(counters);
}

TEST(metrics_come_from_the_values_given) {
    tallyho_counters *counters = open_set("@ipc,@memory");
    uint64_t values[] = {300, 200, 8, 0, 3000, 1000, 2000};
    double result;
    assert_ok(tallyho_counters_metric(counters, "IPC", values, &result));
    assert_near(result, 1.5, 0);
    assert_ok(tallyho_counters_metric(counters, "data_rate", values, &result));
    assert_near(result, 2, 0);
    assert_int_equal(tallyho_counters_metric(counters, "loads-per-store", values, &result),
                     -ENODATA);
    assert_int_equal(tallyho_counters_metric(counters, "gflops", values, &result), -ENODATA);
    values[0] = TALLYHO_UNAVAILABLE;
    assert_int_equal(tallyho_counters_metric(counters, "ipc", values, &result), -ENODATA);
    assert_int_equal(tallyho_counters_metric(counters, "ipx", values, &result), -ENOENT);
    assert_contains(tallyho_error(), "the nearest is \"ipc\"");
    tallyho_counters_close(counters);
}

TEST(a_metric_takes_user_mode_events_but_not_kernel_ones) {
    tallyho_counters *counters = open_set("instructions:k,instructions:u,cycles:u");
    double result;
    assert_ok(tallyho_counters_metric(counters, "ipc", (uint64_t[]){7, 300, 200}, &result));
    assert_near(result, 1.5, 0);
    tallyho_counters_close(counters);
}

TEST(structs_of_other_sizes_are_welcome) {
    tallyho_counters *counters;
    struct {
        tallyho_counters_options known;
        uint64_t later;
    } larger = {{.size = sizeof larger}, 1};
    assert_int_equal(tallyho_counters_open(&counters, "ticks", &larger.known), -E2BIG);
    larger.later = 0;
    assert_ok(tallyho_counters_open(&counters, "ticks", &larger.known));
    tallyho_counters_close(counters);

    tallyho_counters_options smaller = {.start_stopped = 1};
    assert_int_equal(tallyho_counters_open(&counters, "ticks", &smaller), -EINVAL);
    smaller.size = offsetof(tallyho_counters_options, start_stopped);
    assert_ok(tallyho_counters_open(&counters, "ticks", &smaller));
    assert_contains(dump_of(counters), "set: running");

    tallyho_event_info info = {.size = offsetof(tallyho_event_info, source), .source = "mine"};
    assert_ok(tallyho_counters_describe(counters, 0, &info));
    assert_string_equal(info.name, "ticks");
    assert_string_equal(info.source, "mine");
    tallyho_counters_close(counters);
}

static void check_bad_setting(void *unused) {
    (void)unused;
    tallyho_counters *counters;
    setenv("TALLYHO_READ", "quickly", 1);
    assert_int_equal(tallyho_counters_open(&counters, "ticks", NULL), -EINVAL);
    assert_contains(tallyho_error(), "TALLYHO_READ");
}

TEST(bad_arguments_are_refused) {
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options, .read_method = 3};
    uint64_t value;
    assert_int_equal(tallyho_counters_open(NULL, "ticks", NULL), -EINVAL);
    assert_int_equal(tallyho_counters_open(&counters, NULL, NULL), -EINVAL);
    assert_int_equal(tallyho_counters_open(&counters, "ticks", &options), -EINVAL);
    assert_int_equal(tallyho_counters_open(&counters, "tiks", NULL), -ENOENT);
    assert_null(counters);
    assert_int_equal(tallyho_counters_read(NULL, &value), -EINVAL);
    assert_int_equal(tallyho_counters_dump(NULL, stdout), -EINVAL);
    assert_int_equal(tallyho_counters_size(NULL), 0);
    tallyho_counters_close(NULL);
    in_child(check_bad_setting, NULL);
}

static int refusals;

static void *meddle(void *counters) {
    uint64_t value;
    touch_pages((size_t)20 * PAGES);
    refusals = (tallyho_counters_read(counters, &value) == -EPERM) +
               (tallyho_counters_difference(counters, &value) == -EPERM) +
               (tallyho_counters_stop(counters) == -EPERM) +
               (tallyho_counters_start(counters) == -EPERM) +
               (tallyho_counters_reset(counters) == -EPERM) +
               (tallyho_counters_dump(counters, stdout) == -EPERM);
    return NULL;
}

TEST(another_thread_is_neither_served_nor_counted) {
    tallyho_counters *counters = open_set("page-faults");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, meddle, counters), 0);
    pthread_join(thread, NULL);
    assert_int_equal(refusals, 6);
    assert_in_range(total_of(counters, 0), 0, 5 * PAGES);
    tallyho_counters_close(counters);
}

static void go_on_in_child(void *counters) {
    uint64_t inherited = total_of(counters, 0);
    assert_in_range(inherited, 4 * PAGES, 30 * PAGES);
    touch_pages(PAGES);
    assert_faults(total_of(counters, 0) - inherited, PAGES);
}

TEST(a_forked_child_goes_on_from_the_same_totals) {
    tallyho_counters *counters = open_set("page-faults");
    touch_pages((size_t)4 * PAGES);
    uint64_t before = total_of(counters, 0);
    in_child(go_on_in_child, counters);
    assert_in_range(total_of(counters, 0) - before, 0, PAGES - 1);
    tallyho_counters_close(counters);
}

TEST(modelled_stalls_are_a_share_of_modelled_cycles) {
    tallyho_counters *counters = open_translated("load-stalls,cycles,instructions");
    const uint64_t values[] = {500, 2000, 1000};
    double result;
    tallyho_event_info cycles = {.size = sizeof cycles};
    assert_ok(tallyho_counters_describe(counters, 1, &cycles));
    assert_string_equal(cycles.source, "modelled");
    assert_ok(tallyho_counters_metric(counters, "load-stall-share", values, &result));
    assert_near(result, 25, 1e-9);
    assert_ok(tallyho_counters_metric(counters, "load-stalls-per-instruction", values, &result));
    assert_near(result, 0.5, 1e-9);
    tallyho_counters_close(counters);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_are_counted_across_stop_start_and_reset),
        cmocka_unit_test(differences_add_up_to_the_total),
        cmocka_unit_test(a_set_can_start_stopped),
        cmocka_unit_test(sleep_is_switches_and_wall_time_but_not_cpu_time),
        cmocka_unit_test(each_value_says_where_it_came_from),
        cmocka_unit_test(metrics_come_from_the_values_given),
        cmocka_unit_test(a_metric_takes_user_mode_events_but_not_kernel_ones),
        cmocka_unit_test(structs_of_other_sizes_are_welcome),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(another_thread_is_neither_served_nor_counted),
        cmocka_unit_test(a_forked_child_goes_on_from_the_same_totals),
        cmocka_unit_test(modelled_stalls_are_a_share_of_modelled_cycles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
