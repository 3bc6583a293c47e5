/* The command line and regions on a real PMU driver. */
#include "pmu/real_pmu.h"
#include "support/shell.h"

/* As in tests/programs/spinner.c. */
#define TURNS UINT64_C(20000000)

/* The instructions that it takes to start and end a program. */
#ifdef TALLYHO_SANITIZED
#define START_UP UINT64_C(400000000)
#else
#define START_UP UINT64_C(3000000)
#endif

static json_t *run(const char *line) {
    struct outcome outcome = shell("%s", line);
    if (outcome.status != 0)
        fail_msg("status %d: %s", outcome.status, outcome.err);
    return load_result("result.json");
}

static uint64_t count_at(json_t *result, const char *path) {
    return (uint64_t)number_at(result, path);
}

TEST(stat_counts_threads_children_and_regions) {
    need_pmu();
    json_t *result = run("tallyho stat -e @ipc -o result.json -- spinner");
    assert_string_equal(text_at(result, "counts/instructions/source"), "hardware");
    assert_turns(count_at(result, "counts/instructions/value"), 4 * TURNS, START_UP);
    assert_turns(count_at(result, "regions/spin/counts/instructions/value"), TURNS, 2000);
    if (is_in_vm())
        assert_near(number_at(result, "counts/cycles/value"),
                    2 * number_at(result, "counts/instructions/value"), 1e-4);
}

TEST(regions_count_without_stat) {
    need_pmu();
    json_t *result = run("TALLYHO_EVENTS=instructions TALLYHO_OUTPUT=result.json spinner");
    assert_string_equal(text_at(result, "regions/spin/counts/instructions/source"), "hardware");
    assert_turns(count_at(result, "regions/spin/counts/instructions/value"), TURNS, 2000);
}

TEST(intervals_add_up_to_the_whole) {
    need_vm();
    json_t *result = run("tallyho stat -e instructions -I 100ms -o result.json -- spinner");
    json_t *values = at(result, "series/0/counts/instructions/values");
    uint64_t sum = 0;
    assert_true(json_array_size(values) >= 4);
    for (size_t i = 0; i < json_array_size(values); i++)
        sum += (uint64_t)json_integer_value(json_array_get(values, i));
    assert_int_equal(sum, count_at(result, "counts/instructions/value"));
    assert_turns(sum, 4 * TURNS, START_UP);
}

/* The gate opens for writing only once the spinner has a second thread, and the command that
 * writes to it runs only once tallyho has attached. */
TEST(stat_attaches_to_old_threads_and_follows_new_ones) {
    need_pmu();
    json_t *result = run("mkfifo gate; spinner gate & exec 3>gate; "
                         "tallyho stat -e instructions -o result.json -p $! -- "
                         "sh -c \"echo >&3; while grep -qs 'State:.[^Z]' /proc/$!/status; "
                         "do sleep 0.1; done\"");
    assert_turns(count_at(result, "counts/instructions/value"), 4 * TURNS, 2 * START_UP);
}

TEST(stat_scales_events_that_take_turns) {
    need_vm();
    json_t *result =
        run("tallyho stat -o result.json -e instructions,cycles,r8,r11,instructions:uk,"
            "cycles:uk,r8:uk,r11:uk,branches -- spinner");
    assert_near(number_at(result, "counts/r8/value"), 4 * TURNS * SPIN_INSTRUCTIONS, 0.05);
    assert_near(number_at(result, "counts/r11:uk/value"), 8 * TURNS * SPIN_INSTRUCTIONS, 0.1);
    assert_in_range((uint64_t)(100 * number_at(result, "counts/r8/coverage")), 10, 90);
    assert_true(json_is_null(at(result, "counts/branches/value")));
}

TEST(doctor_finds_the_pmu_and_what_it_lacks) {
    need_vm();
    struct outcome outcome = shell("tallyho doctor >page; status=$?; tr -s ' \\n' ' ' <page; "
                                   "exit $status");
    assert_int_equal(outcome.status, 0);
    assert_contains(outcome.out, "for Arm Cortex-A57");
    assert_contains(outcome.out, "reads in user space: ");
    assert_contains(outcome.out, "instructions hardware 13,000,000 13,000,");
    assert_contains(outcome.out, "counted none in a trial");
    assert_lacks(outcome.out, "WRONG");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stat_counts_threads_children_and_regions),
        cmocka_unit_test(regions_count_without_stat),
        cmocka_unit_test(intervals_add_up_to_the_whole),
        cmocka_unit_test(stat_attaches_to_old_threads_and_follows_new_ones),
        cmocka_unit_test(stat_scales_events_that_take_turns),
        cmocka_unit_test(doctor_finds_the_pmu_and_what_it_lacks),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
