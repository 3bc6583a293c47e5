/* `tallyho profile` on a real PMU driver, and under the kernel's settings. */
#include "count/sources/perf/kernel.h"
#include "pmu/real_pmu.h"
#include "support/profiling.h"

#include <sys/resource.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static void set_kernel(const char *name, int value) {
    shell_expecting(0, "echo %d >/proc/sys/kernel/%s", value, name);
}

static int restore(void **state) {
    if (is_in_vm()) {
        set_kernel("perf_event_paranoid", 2);
        set_kernel("perf_event_mlock_kb", 516);
        set_kernel("perf_event_max_sample_rate", 100000);
    }
    return leave_scratch(state);
}

static void assert_hardware_profile(json_t *result, const char *event) {
    assert_string_equal(text_at(result, "profile/event"), event);
    assert_string_equal(text_at(result, "profile/source"), "hardware");
    assert_three_to_one(result, is_in_vm() ? 0.05 : 0.15);
    assert_near(sampled_count(result), whole_count(result), 0.03);
}

TEST(cycles_are_the_default_and_read_three_to_one) {
    need_pmu();
    json_t *result = profile_of("profile_ratio spin 4000000 3");
    assert_hardware_profile(result, "cycles");
#ifdef __aarch64__
    assert_string_equal(text_at(result, "profile/attribution"), "plain");
#endif
}

TEST(why_measures_with_the_hardwares_cycles) {
    need_pmu();
    shell_expecting(0, "tallyho why -o r.json profile_ratio spin 4000000 3");
    json_t *result = load_result("r.json");
    assert_hardware_profile(result, "cycles");
    assert_string_equal(text_at(result, "profile/functions/heavy/counts/cycles/source"),
                        "hardware");
    assert_string_equal(text_at(result, "metrics/ipc/source"), "hardware");
    assert_non_null(at(result, "why/no_model"));
}

/* QEMU looks for an overflow of instructions only when it looks at the PMU for another reason.
 * It can also lose one at such a time, so it must not look too often. */
static int keep_qemu_looking(void) {
    struct perf_event_attr cycles = {.size = sizeof cycles,
                                     .type = PERF_TYPE_HARDWARE,
                                     .config = PERF_COUNT_HW_CPU_CYCLES,
                                     .sample_period = 200000};
    int descriptor = th_perf_open_sampling(&cycles, -1, 0);
    assert_true(descriptor >= 0);
    return descriptor;
}

TEST(instructions_read_three_to_one) {
    need_pmu();
    int companion = is_in_vm() ? keep_qemu_looking() : -1;
    json_t *result = profile_of("-e instructions profile_ratio spin 5000000 3");
    if (companion >= 0)
        close(companion);
    assert_hardware_profile(result, "instructions");
    assert_near(samples_in(result, "light") * number_at(result, "profile/period"),
                3.0 * 5000000 * SPIN_INSTRUCTIONS, 0.05);
}

TEST(stacks_reach_main) {
    need_pmu();
    json_t *result = profile_of("-g profile_ratio spin 1000000 2");
    assert_true(number_at(result, "profile/functions/main/inclusive_samples") >=
                samples_in(result, "heavy") + samples_in(result, "light"));
}

TEST(both_attributions_are_shown_or_the_note_says_why_not) {
    need_pmu();
    json_t *result = profile_of("--attribution both profile_ratio spin 4000000");
    if (strcmp(text_at(result, "profile/attribution"), "precise") == 0)
        assert_near(number_at(result, "profile/functions/heavy/plain_samples"),
                    samples_in(result, "heavy"), 0.2);
    else
        assert_contains(note_of(result), "only one attribution");
}

TEST(the_kernels_rate_limit_is_heeded_and_throttling_is_shown) {
    need_vm();
    set_kernel("perf_event_max_sample_rate", 1000);
    assert_contains(shell_expecting(125, "tallyho profile --period 250us true").err,
                    "perf_event_max_sample_rate allows; give at least 1000000");
    assert_true(number_at(profile_of("-e cpu-time true"), "profile/period") >= 1000000);
    /* Cycles by their raw code, whose rate tallyho cannot know beforehand. */
    json_t *result = profile_of("-e r11 --period 20000 profile_ratio spin 2000000");
    set_kernel("perf_event_max_sample_rate", 100000);
    assert_true(number_at(result, "profile/throttled") > 0);
    assert_contains(text_at(result, "counts/r11/reason"), "throttles");
}

static void become_nobody(rlim_t locked_bytes) {
    shell_expecting(0, "rm -f r.json; chmod 777 . .out .err");
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){locked_bytes, locked_bytes}), 0);
    assert_int_equal(setuid(NOBODY), 0);
}

static void profile_in_small_rings(void *unused) {
    (void)unused;
    become_nobody(0);
    assert_hardware_profile(profile_of("-g profile_ratio spin 4000000 3"), "cycles");
    assert_contains(note_of(profile_of("-e cpu-time profile_scenes kernel")), "time in the kernel");
    assert_contains(shell_expecting(125, "tallyho profile -e cycles:k true").err,
                    "perf_event_paranoid=1");
}

static void profile_without_locked_memory(void *unused) {
    (void)unused;
    become_nobody(0);
    assert_contains(shell_expecting(125, "tallyho profile true").err, "ulimit -l");
}

TEST(anyone_profiles_at_paranoid_2_in_the_memory_that_they_may_lock) {
    need_vm();
    in_child(profile_in_small_rings, NULL);
    set_kernel("perf_event_mlock_kb", 0);
    in_child(profile_without_locked_memory, NULL);
    set_kernel("perf_event_mlock_kb", 516);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cycles_are_the_default_and_read_three_to_one),
        cmocka_unit_test(why_measures_with_the_hardwares_cycles),
        cmocka_unit_test(instructions_read_three_to_one),
        cmocka_unit_test(stacks_reach_main),
        cmocka_unit_test(both_attributions_are_shown_or_the_note_says_why_not),
        cmocka_unit_test(the_kernels_rate_limit_is_heeded_and_throttling_is_shown),
        cmocka_unit_test(anyone_profiles_at_paranoid_2_in_the_memory_that_they_may_lock),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, restore);
}
