/* The watch for noise, on a made-up /proc/stat and /sys. */
#include "bench/noise.h"
#include "support/bystanders.h"
#include "support/records.h"
#include "support/shell.h"
#include "support/testing.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static tallyho_conditions *conditions;
static struct th_noise_watch *noise;
static json_t *result;
static int own_cpu; /* the made-up machine has this one and the next */

/* In hundredths of a second. */
struct ticks {
    int busy, stolen;
};

static void write_stat(int elapsed, struct ticks own, struct ticks next) {
    FILE *file = fopen("machine/proc/stat", "we");
    fputs("cpu  1 1 1 1 1 1 1 1 0 0\n", file);
    for (int i = 0; i < 2; i++) {
        struct ticks ticks = i ? next : own;
        fprintf(file, "cpu%d %d 7 %d %d 3 0 0 %d %d 0\n", own_cpu + i, 500 + ticks.busy / 2,
                ticks.busy / 2, 900 + elapsed - ticks.busy - ticks.stolen, 40 + ticks.stolen,
                ticks.busy / 2);
    }
    fputs("intr 5 0 0\n", file);
    fclose(file);
}

static void write_setting(const char *path, const char *value) {
    shell_expecting(0, "f=machine/sys/devices/system/cpu/%s; mkdir -p ${f%%/*}; echo %s >$f", path,
                    value);
}

static int set_up(void **state) {
    (void)state;
    own_cpu = sched_getcpu();
    shell_expecting(0, "rm -rf machine; mkdir -p machine/proc");
    write_stat(0, (struct ticks){0}, (struct ticks){0});
    result = json_object();
    return 0;
}

static int clean_up(void **state) {
    th_noise_close(noise);
    tallyho_conditions_leave(conditions);
    noise = NULL;
    conditions = NULL;
    json_decref(result);
    return end_children(state);
}

static void watch(bool is_pinned) {
    const char *cpus = is_pinned ? text_of("%d", own_cpu) : NULL;
    assert_int_equal(th_conditions_enter_for_children(&conditions, OPTIONS(.cpus = cpus)), 0);
    assert_int_equal(th_noise_open_at(&noise, conditions, "machine"), 0);
}

static void take_report(void) {
    struct th_result found = {0};
    th_noise_report(noise, &found);
    json_decref(result);
    result = json_of_record(&th_result_shape, &found);
    th_result_close(&found);
}

static size_t report(struct ticks own, struct ticks next) {
    write_stat(10000, own, next);
    take_report();
    return json_array_size(at(result, "warnings"));
}

static void a_quiet_machine_gets_no_warning(void **state) {
    (void)state;
    write_setting(text_of("cpu%d/cpufreq/scaling_governor", own_cpu), "performance");
    write_setting("intel_pstate/no_turbo", "1");
    watch(true);
    th_noise_add_run(noise, (struct th_run_noise){1000000, 1, TALLYHO_UNAVAILABLE});
    assert_int_equal(report((struct ticks){200, 2}, (struct ticks){400, 0}), 0);
    assert_between(number_at(result, "noise/other_cpus"), 0.05, 0.06);
    assert_true(json_is_false(at(result, "noise/turbo")));
    assert_null(at(result, "noise/migrations_per_run")); /* unknown is not 0 */
    assert_int_equal(number_at(result, "conditions/cpus/0"), own_cpu);
}

static void other_load_is_measured(void **state) {
    (void)state;
    watch(true);
    assert_int_equal(report((struct ticks){3000, 0}, (struct ticks){9000, 0}), 2);
    assert_contains(text_at(result, "warnings/0"), "other processes kept 1.2 CPUs busy");
    assert_contains(text_at(result, "warnings/1"), "took 30% of the pinned CPUs' time");
}

static void work(void) {
    while (clock() < CLOCKS_PER_SEC / 4)
        continue;
}

/* A quarter of a second that was all ours. */
static void our_children_are_not_other_load(void **state) {
    (void)state;
    watch(true);
    status_of(start_child(work));
    write_stat(24, (struct ticks){24, 0}, (struct ticks){0});
    take_report();
    assert_null(at(result, "warnings"));
}

static void work_then_sleep(void) {
    work();
    say_ready();
    sleep_for_ever();
}

/* Where no other process is to be seen. */
static void find_the_culprit(void) {
    watch(false);
    pid_t culprit = start_child(work_then_sleep);
    await_ready();
    write_stat(24, (struct ticks){24, 0}, (struct ticks){24, 0});
    take_report();
    const char *warning = json_string_value(at(result, "warnings/0"));
    REQUIRE(warning && strstr(warning, text_of("above all %d (test_conditions)", culprit)));
}

static void the_busiest_process_is_named(void **state) {
    (void)state;
    run_in_namespace(find_the_culprit);
}

static void steal_and_siblings_are_measured(void **state) {
    (void)state;
    char siblings[32];
    snprintf(siblings, sizeof siblings, "%d-%d", own_cpu, own_cpu + 1);
    write_setting(text_of("cpu%d/topology/thread_siblings_list", own_cpu), siblings);
    watch(true);
    assert_int_equal(report((struct ticks){300, 100}, (struct ticks){1500, 900}), 2);
    assert_contains(text_at(result, "warnings/0"), text_of("(CPU %d) were busy 15%%", own_cpu + 1));
    assert_contains(text_at(result, "warnings/1"), "the hypervisor took 25%");
}

static void frequency_scaling_is_noticed(void **state) {
    (void)state;
    write_setting(text_of("cpu%d/cpufreq/scaling_governor", own_cpu), "ondemand");
    write_setting("cpufreq/boost", "1");
    watch(true);
    assert_int_equal(report((struct ticks){0}, (struct ticks){0}), 2);
    assert_contains(text_at(result, "warnings/0"), "has the ondemand governor");
    assert_contains(text_at(result, "warnings/1"),
                    "write 0 to /sys/devices/system/cpu/cpufreq/boost");
}

static void disturbed_runs_are_counted(void **state) {
    (void)state;
    watch(false);
    if (th_cpus_count(th_conditions_cpus(conditions)) == 1)
        skip_because("there is only one CPU");
    for (int run = 0; run < 10; run++)
        th_noise_add_run(noise,
                         (struct th_run_noise){NS_PER_SECOND, run < 4 ? 100 : 10, run < 3 ? 9 : 2});
    assert_int_equal(report((struct ticks){0}, (struct ticks){0}), 2);
    assert_contains(text_at(result, "warnings/0"), "3 of 10 runs migrated");
    assert_contains(text_at(result, "warnings/1"), "4 of 10 runs were often preempted");
    assert_near(number_at(result, "noise/migrations_per_run"), 4.1, 1e-9);
    assert_near(number_at(result, "noise/preemptions_per_run"), 46, 1e-9);
}

static void a_long_realtime_run_may_be_throttled(void **state) {
    (void)state;
    need_realtime();
    assert_int_equal(th_conditions_enter_for_children(&conditions, OPTIONS(.realtime = 1)), 0);
    assert_int_equal(th_noise_open_at(&noise, conditions, "machine"), 0);
    th_noise_add_run(noise, (struct th_run_noise){.wall_ns = 900 * NS_PER_MS});
    assert_int_equal(report((struct ticks){0}, (struct ticks){0}), 0);
    th_noise_add_run(noise, (struct th_run_noise){.wall_ns = NS_PER_SECOND});
    assert_int_equal(report((struct ticks){0}, (struct ticks){0}), 1);
    assert_contains(text_at(result, "warnings/0"), "50 ms of each second");
}

int main(void) {
#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, clean_up)
    const struct CMUnitTest tests[] = {
        TEST(a_quiet_machine_gets_no_warning), TEST(other_load_is_measured),
        TEST(our_children_are_not_other_load), TEST(the_busiest_process_is_named),
        TEST(steal_and_siblings_are_measured), TEST(frequency_scaling_is_noticed),
        TEST(disturbed_runs_are_counted),      TEST(a_long_realtime_run_may_be_throttled),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
