/* Benchmarks on a real PMU driver. */
#include "pmu/real_pmu.h"
#include "support/shell.h"

/* More than the VM's PMU holds. There, r8 is instructions and r11 is cycles. */
#define MANY_EVENTS "instructions,cycles,r8,r11,instructions:uk,cycles:uk,r8:uk,r11:uk,r8:k,r11:k"

static double rise(json_t *result, const char *owner, const char *event) {
    return number_atf(result, "benchmarks/1/%scounts/%s/value", owner, event) -
           number_atf(result, "benchmarks/0/%scounts/%s/value", owner, event);
}

TEST(instructions_are_counted_in_the_timed_runs) {
    need_pmu();
    shell_expecting(
        0, "tallyho bench -r3 -w0 --shell -o r.json "
           "'echo >>log; bench_work loop 10000000' 'echo >>log; bench_work loop 30000000'");
    json_t *result = load_result("r.json");
    assert_string_equal(text_at(result, "benchmarks/0/counts/instructions/source"), "hardware");
    assert_near(rise(result, "", "instructions"), 20 * MILLION * SPIN_INSTRUCTIONS, 0.02);
    assert_int_equal(strlen(shell("cat log").out), 6);
}

TEST(events_that_do_not_fit_get_runs_of_their_own) {
    need_vm();
    shell_expecting(0,
                    "tallyho bench -r2 -w0 --translate auto -e " MANY_EVENTS ",branches -o r.json "
                    "'bench_work regions 2000000' 'bench_work regions 6000000'");
    json_t *result = load_result("r.json");
    assert_int_equal(json_array_size(at(result, "benchmarks/0/runs")), 2);
    assert_int_equal(number_at(result, "benchmarks/0/statistics/r11:k/runs"), 2);
    assert_contains(text_at(result, "benchmarks/0/counts/branches/reason"), "x86-64 only");
    static const char *const owners[] = {"", "regions/spin/"};
    for (size_t i = 0; i < 2; i++) {
        assert_near(rise(result, owners[i], "r8"), 4 * MILLION * SPIN_INSTRUCTIONS, 0.01);
        assert_near(rise(result, owners[i], "r11:uk"), 8 * MILLION * SPIN_INSTRUCTIONS, 0.05);
    }
    assert_lacks(shell("cat r.json").out, "coverage");
}

static void spin_turns(void *turns) {
    spin((uintptr_t)turns);
}

TEST(functions_are_counted_without_multiplexing) {
    need_vm();
    tallyho_bench *bench;
    tallyho_bench_options options = {sizeof options, .events = MANY_EVENTS, .runs = 3};
    assert_int_equal(tallyho_bench_open(&bench, &options), 0);
    assert_int_equal(tallyho_bench_add(bench, "spin", spin_turns, NULL, (void *)100), 0);
    assert_int_equal(tallyho_bench_run(bench), 0);
    tallyho_bench_figure figure = {.size = sizeof figure};
    assert_int_equal(tallyho_bench_get(bench, 0, "instructions", &figure), 0);
    assert_string_equal(figure.source, "hardware");
    assert_near(figure.median - figure.loop_cost, 100 * SPIN_INSTRUCTIONS, 0.002);
    assert_int_equal(tallyho_bench_get(bench, 0, "r11:uk", &figure), 0);
    assert_near(figure.median - figure.loop_cost, 200 * SPIN_INSTRUCTIONS, 0.05);
    assert_int_equal(tallyho_bench_save(bench, "r.json"), 0);
    tallyho_bench_close(bench);
    assert_lacks(shell("cat r.json").out, "coverage");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_are_counted_in_the_timed_runs),
        cmocka_unit_test(events_that_do_not_fit_get_runs_of_their_own),
        cmocka_unit_test(functions_are_counted_without_multiplexing),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
