/* Lists of CPUs, pinning, and the sweeps before a run. */
#include "bench/noise.h"
#include "machine/conditions/conditions.h"
#include "support/bystanders.h"
#include "support/records.h"
#include "support/shell.h"
#include "support/testing.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static tallyho_conditions *conditions;
static cpu_set_t at_start;
static int last_cpu;

static int set_up(void **state) {
    sched_getaffinity(0, sizeof at_start, &at_start);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        last_cpu = CPU_ISSET(cpu, &at_start) ? cpu : last_cpu;
    return enter_plain_scratch(state);
}

static void leave(void) {
    tallyho_conditions_leave(conditions);
    conditions = NULL;
}

static int clean_up(void **state) {
    leave();
    unsetenv("HWLOC_SYNTHETIC");
    return end_children(state);
}

static bool is_free(pid_t thread) {
    cpu_set_t now;
    return sched_getaffinity(thread, sizeof now, &now) == 0 && CPU_EQUAL(&now, &at_start);
}

static bool is_pinned(pid_t thread) {
    cpu_set_t now;
    return sched_getaffinity(thread, sizeof now, &now) == 0 && CPU_COUNT(&now) == 1 &&
           CPU_ISSET(last_cpu, &now);
}

static void lists_are_read_as_people_type_them(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"3", "3"},           {" 0, 2 ,3\r\n", "0,2-3"},  {"0 2", "0,2"},
        {"4 - 6,1", "1,4-6"}, {"1,1,0-1,", "0-1"},        {"0-7:3", "0,3,6"},
        {"010", "10"},        {"8190-8191", "8190-8191"}, {"2-3:99999999999999999999", "2"}};
    struct th_cpus cpus;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_int_equal(th_cpus_parse(cases[i][0], &cpus), 0);
        assert_string_equal(th_cpus_text(&cpus).text, cases[i][1]);
    }
    assert_int_equal(th_cpus_parse("0-8191:2", &cpus), 0);
    assert_int_equal(th_cpus_count(&cpus), 4096);
    assert_contains(th_cpus_text(&cpus).text, ",...");
}

static void what_cannot_be_had_changes_nothing(void **state) {
    (void)state;
    const char *const cases[][2] = {
        {"", "as in 2 or 0-3,8"},
        {"-1", "as in 2"},
        {"1-", "as in 2"},
        {"0x3", "as in 2"},
        {"0.5", "as in 2"},
        {"0-3:0", "as in 2"},
        {"3-1", "as in 1-3"},
        {"4294967296", "no machine has"},
        {"8191", "cannot pin to '8191': CPU 8191 does not exist; choose from "}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        assert_int_equal(tallyho_conditions_enter(&conditions, OPTIONS(.cpus = cases[i][0])),
                         -EINVAL);
        assert_contains(tallyho_error(), cases[i][1]);
    }
    const char *cpu = text_of("%d", last_cpu);
    assert_int_equal(
        tallyho_conditions_enter(&conditions, OPTIONS(.cpus = cpu, .pollute_bytes = SIZE_MAX)),
        -ENOMEM);
    assert_int_equal(tallyho_conditions_enter(&conditions, OPTIONS(.cpus = cpu, .pause = "")),
                     -EINVAL);
    assert_null(conditions);
    assert_true(is_free(0));
    assert_int_equal(tallyho_conditions_enter(NULL, NULL), -EINVAL);
    assert_int_equal(tallyho_conditions_prepare(NULL), -EINVAL);
}

static void *leave_from_a_new_thread(void *unused) {
    REQUIRE(is_pinned(0) && tallyho_conditions_prepare(conditions) == -EPERM);
    leave();
    REQUIRE(is_free(0));
    return unused;
}

static void pinning_lasts_until_any_thread_leaves(void **state) {
    (void)state;
    assert_int_equal(tallyho_conditions_enter(&conditions, OPTIONS(.cpus = text_of("%d", last_cpu),
                                                                   .pollute_bytes = 4096)),
                     0);
    assert_int_equal(tallyho_conditions_prepare(conditions), 0);
    assert_true(is_pinned(0));
    assert_int_equal(sched_getcpu(), last_cpu);
    json_auto_t *description = described(conditions);
    json_t *json = at(description, "conditions");
    json_auto_t *expected = json_pack("{s[i] sb si sb}", "cpus", last_cpu, "cold", 0,
                                      "pollute_bytes", 4096, "realtime", 0);
    assert_true(json_equal(json, expected));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, leave_from_a_new_thread, NULL), 0);
    pthread_join(thread, NULL);
    assert_true(is_free(0));
}

static void for_children_the_caller_stays_free(void **state) {
    (void)state;
    assert_int_equal(th_conditions_enter_for_children(
                         &conditions, OPTIONS(.cpus = text_of("%d", last_cpu), .pollute_bytes = 1)),
                     0);
    pid_t child = start_sleeper("sleeper", 0);
    assert_int_equal(tallyho_conditions_prepare(conditions), 0);
    assert_int_equal(th_conditions_apply_to(conditions, child), 0);
    assert_true(is_pinned(child));
    assert_true(is_free(0));
}

/* Two sockets, each with an outer cache and two cores of two hyperthreads. */
static void the_tour_reaches_each_cache_once(void **state) {
    (void)state;
    setenv("HWLOC_SYNTHETIC",
           "pack:2 l3:1(size=8388608) l2:2(size=1048576) l1d:1(size=32768) core:1 pu:2", 1);
    struct th_cpus cpus;
    struct th_sweep_cpus sweep;
    th_cpus_parse("1-3,6-7", &cpus);
    assert_int_equal(th_topology_survey(&cpus, &sweep), 0);
    assert_string_equal(th_cpus_text(&sweep.cores).text, "1-2,6");
    assert_string_equal(th_cpus_text(&sweep.outers).text, "1,6");
    assert_string_equal(th_cpus_text(&sweep.inners).text, "2");
    assert_int_equal(sweep.private_bytes, 1048576 + 32768);
}

/* hwloc leaves out the CPUs that the cpuset does. */
static void a_cpu_outside_the_cpuset_is_refused(void **state) {
    (void)state;
    if (last_cpu == 0)
        skip_because("there is only one CPU");
    setenv("HWLOC_SYNTHETIC", "pu:1", 1);
    assert_int_equal(
        tallyho_conditions_enter(&conditions, OPTIONS(.cpus = text_of("%d", last_cpu))), -EINVAL);
    assert_contains(tallyho_error(), "is outside this process's cpuset; choose from 0");
}

static void a_sweep_visits_every_core(void **state) {
    (void)state;
    struct th_cpus cpus;
    struct th_sweep_cpus sweep;
    th_cpus_of_thread(0, &cpus);
    assert_int_equal(th_topology_survey(&cpus, &sweep), 0);
    if (th_cpus_count(&sweep.cores) < 2 || th_noise_migrations(0) == TALLYHO_UNAVAILABLE)
        skip_because("there is only one core, or the kernel does not show migrations");
    assert_int_equal(tallyho_conditions_enter(&conditions, OPTIONS(.pollute_bytes = 4096)), 0);
    uint64_t before = th_noise_migrations(0);
    assert_int_equal(tallyho_conditions_prepare(conditions), 0);
    assert_true(th_noise_migrations(0) - before >= (uint64_t)th_cpus_count(&sweep.cores) - 1);
    assert_true(is_free(0));
}

enum { LINES = 1024, LINE_BYTES = 64 };

static uint64_t misses_of_a_run(tallyho_counters *counters) {
    static volatile char data[LINES * LINE_BYTES];
    uint64_t misses;
    REQUIRE(tallyho_conditions_prepare(conditions) == 0);
    tallyho_counters_difference(counters, &misses);
    for (size_t line = 0; line < LINES; line++)
        data[line * LINE_BYTES]++;
    tallyho_counters_difference(counters, &misses);
    return misses;
}

static void assert_misses(const tallyho_conditions_options *options, double least, double most) {
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer's own memory misses too");
#endif
    tallyho_counters_options model = {sizeof model, .translate = TALLYHO_TRANSLATE_ALWAYS,
                                      .cache_model = "l2=512K/8"};
    tallyho_counters *counters;
    assert_int_equal(tallyho_conditions_enter(&conditions, options), 0);
    if (tallyho_counters_open(&counters, "l2-misses", &model) == -EOPNOTSUPP)
        skip_for_known_cause(tallyho_error(), NO_TRANSLATOR);
    misses_of_a_run(counters);
    uint64_t misses = misses_of_a_run(counters);
    tallyho_counters_close(counters);
    leave();
    assert_between(misses, least, most);
}

/* The slack is for the lines that reading the counters touches. */
static void a_prepared_run_misses_every_line(void **state) {
    (void)state;
    assert_misses(NULL, 0, 0);
    assert_misses(OPTIONS(.cold = 1), LINES, LINES + 100);
    assert_misses(OPTIONS(.pollute_bytes = 1 << 20), LINES, LINES + 100);
}

int main(void) {
#define TEST(function) cmocka_unit_test_teardown(function, clean_up)
    const struct CMUnitTest tests[] = {
        TEST(lists_are_read_as_people_type_them),
        TEST(what_cannot_be_had_changes_nothing),
        TEST(pinning_lasts_until_any_thread_leaves),
        TEST(for_children_the_caller_stays_free),
        TEST(the_tour_reaches_each_cache_once),
        TEST(a_cpu_outside_the_cpuset_is_refused),
        TEST(a_sweep_visits_every_core),
        TEST(a_prepared_run_misses_every_line),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch);
}
