/* What `why` makes of two runs that are made up here, so that every figure is known. */
#include "base/text.h"
#include "machine/clock.h"
#include "report/report.h"
#include "support/made_exact.h"
#include "support/made_peak.h"
#include "why/findings.h"
#include "why/join.h"
#include "why/verdicts.h"
#include "why/view.h"

enum { PERIOD = 1000000, MILLION = 1000000, MS = 1000000 };
enum { MAIN, SOLVE, OTHER, MALLOC, INNER, CLOCK };

static struct made_exact made;
static struct th_result native, modelled;
static struct th_why_runs runs;
static char *screen;

static void set_count(struct th_result *result, const char *name, double value) {
    struct th_count count = {name, "", ORIGIN_KERNEL, .value = (uint64_t)value};
    th_figures_set(&result->arena, &result->counts, th_figure_of_count(&result->arena, &count));
}

static void set_times(double program_ms, double kernel_ms, double elapsed_ms) {
    set_count(&native, "user-time", program_ms * MS);
    set_count(&native, "cpu-time", (program_ms + kernel_ms) * MS);
    set_count(&native, "wall-time", elapsed_ms * MS);
    set_count(&modelled, "wall-time", 10 * elapsed_ms * MS);
    set_count(&modelled, "cpu-time", 10 * (program_ms + kernel_ms) * MS);
}

static int set_up(void **state) {
    static const char *const names[] = {"main",   "solve", "other",
                                        "malloc", "inner", "clock_gettime"};
    made_exact_open(&made, names, LENGTH(names), WHY_EVENTS);
    made_exact_call(&made, 0, MAIN);
    th_result_open(&native, (char *[]){(char[]){"solver"}, NULL});
    th_result_open(&modelled, NULL);
    set_times(500, 0, 500);
    runs = (struct th_why_runs){&made.made.profile,
                                {"cycles", ORIGIN_HARDWARE, .period = PERIOD},
                                made.made.profile.facts,
                                .exact = &made.profile,
                                .modelled = &modelled};
    forget_peak(state);
    return setenv("TALLYHO_PEAK", "cached", true);
}

static int tear_down(void **state) {
    (void)state;
    made_exact_close(&made);
    th_result_close(&native);
    th_result_close(&modelled);
    free(screen);
    screen = NULL;
    return 0;
}

/* The running function counts what `counts` says, in millions, as in "cycles-work=5,flops=2". */
static void count(const char *counts) {
    uint64_t values[MADE_MOST_EVENTS] = {0};
    for (size_t i = 0; i < made.events.count; i++) {
        char key[EVENT_NAME_SIZE + 2], all[256];
        snprintf(key, sizeof key, ",%s=", made.events.each[i].name);
        snprintf(all, sizeof all, ",%s", counts);
        if (strstr(all, key))
            values[i] = (uint64_t)(MILLION * strtod(strstr(all, key) + strlen(key), NULL));
        if (th_starts_with(key, ",cycles-") && i > 0)
            values[0] += values[i];
    }
    made_exact_run(&made, 8, TR_OP_INTEGER, values);
}

static void enter(uint32_t function, uint64_t samples, const char *counts) {
    struct th_place place = made_place(&made.made, function, 8);
    made_exact_call(&made, 4, function);
    count(counts);
    th_recording_add(&made.made.profile, TRACK_BEST, &place, 1, samples);
}

static void call(uint32_t function, uint64_t samples, const char *counts) {
    enter(function, samples, counts);
    made_exact_return(&made);
}

/* The screen is that of the saved result. */
static json_t *explain(void) {
    assert_int_equal(th_why_join(&native, &runs), 0);
    th_why_add_verdicts(&native);
    assert_int_equal(th_why_add_findings(&native), 0);
    assert_int_equal(th_result_save(&native, "r.json", TALLYHO_FORMAT_JSON), 0);
    screen = strdup(squeezed(shell_expecting(0, "tallyho report r.json").out));
    return load_result("r.json");
}

static size_t findings_in(json_t *result) {
    return json_array_size(at(result, "why/findings"));
}

static void a_share_is_measured_and_then_divided_by_the_model(void **state) {
    (void)state;
    call(SOLVE, 800, "instructions=400,cycles-work=90,cycles-divider=810");
    call(OTHER, 200, "instructions=300,cycles-work=72,cycles-branch=108");
    json_t *result = explain();
    assert_string_equal(text_at(result, "why/findings/0/text"),
                        "solve: 72% of the cycles wait for divisions or square roots");
    assert_string_equal(text_at(result, "why/findings/1/text"),
                        "other: 12% of the cycles are lost to mispredicted branches");
    assert_string_equal(text_at(result, "profile/functions/solve/cause"), "divider");
    assert_near(number_at(result, "profile/functions/solve/counts/cycles/value"), 800e6, 0);
    assert_near(number_at(result, "profile/functions/solve/metrics/ipc/value"), 0.5, 1e-9);
    assert_near(number_at(result, "metrics/model-ratio/value"), 1.08, 1e-9);
    assert_near(number_at(result, "profile/functions/main/inclusive/instructions/value"), 700e6, 0);
    assert_null(at(result, "profile/functions/main/inclusive/cycles"));
    assert_contains(screen, "solve 80.0% 800.0 M 400.0 M 0.50 +12% divider 90%, work 10%");
    assert_null(at(result, "warnings"));
}

static void a_model_that_falls_short_is_not_stretched(void **state) {
    (void)state;
    call(SOLVE, 1000, "instructions=100,cycles-divider=600");
    json_t *result = explain();
    assert_contains(text_at(result, "why/findings/0/text"), "60% of the cycles");
    assert_contains(text_at(result, "why/findings/0/evidence"), "explains only 60%");
}

static void under_half_is_unexplained_and_no_cause_is_claimed(void **state) {
    (void)state;
    call(SOLVE, 1000, "instructions=100,cycles-divider=499");
    call(OTHER, 1000, "instructions=100,cycles-tlb=2001");
    json_t *result = explain();
    assert_string_equal(text_at(result, "profile/functions/solve/cause"), "unexplained");
    assert_string_equal(text_at(result, "profile/functions/other/cause"), "tlb");
    assert_int_equal(findings_in(result), 2);
    assert_string_equal(text_at(result, "why/findings/0/kind"), "unexplained");
    assert_string_equal(text_at(result, "why/findings/1/kind"), "unexplained");
    assert_contains(screen, "-50% unexplained");
}

static void a_few_samples_check_nothing(void **state) {
    (void)state;
    call(SOLVE, 3, "instructions=1,cycles-branch=2");
    json_t *result = explain();
    assert_null(at(result, "profile/functions/solve/metrics"));
    assert_contains(text_at(result, "why/findings/0/evidence"), "by the model alone");
    assert_contains(screen, "too briefly");
}

static void waits_for_data_are_told_apart_by_their_lines(void **state) {
    (void)state;
    call(SOLVE, 500, "cycles-llc=500,line-fills=10,line-fills-conflicting=9");
    call(OTHER, 300, "cycles-memory=300,line-fills=10,line-fills-prefetched=9,load-bytes=80");
    call(INNER, 200, "cycles-l2=200,line-fills=20");
    json_t *result = explain();
    assert_string_equal(text_at(result, "why/findings/0/kind"), "stride");
    assert_string_equal(text_at(result, "why/findings/1/kind"), "bandwidth");
    assert_contains(text_at(result, "why/findings/1/evidence"), "only 8 bytes of each");
    assert_contains(text_at(result, "why/findings/2/text"), "scattered data from the level 2");
}

static void what_only_the_allocator_calls_is_part_of_it(void **state) {
    (void)state;
    call(OTHER, 200, "cycles-work=200");
    enter(MALLOC, 100, "cycles-work=100");
    call(INNER, 600, "cycles-branch=600");
    call(OTHER, 100, "cycles-work=100");
    json_t *result = explain();
    assert_contains(text_at(result, "why/findings/0/text"), "70% of the cycles are in the memory");
    assert_lacks(screen, "mispredicted");
}

static void the_kernel_and_waiting_come_before_the_code(void **state) {
    (void)state;
    set_times(20, 380, 1200);
    runs.queued_ns = 200 * MS;
    call(SOLVE, 50, "cycles-divider=50");
    json_t *result = explain();
    assert_int_equal(findings_in(result), 2);
    assert_contains(text_at(result, "why/findings/0/text"), "60% of the time is spent waiting");
    assert_contains(text_at(result, "why/findings/1/text"), "38% of the time is in the kernel");
    assert_contains(screen, "20 ms in the program, 380 ms in the kernel, 600 ms waiting, 200 ms");
}

static void assert_measured_half_alone(json_t *result) {
    assert_contains(text_at(result, "warnings/0"), "the two runs did different work");
    assert_null(at(result, "profile/functions/solve/metrics/ipc"));
    assert_null(at(result, "profile/functions/solve/cause"));
    assert_near(number_at(result, "profile/functions/solve/counts/cycles/value"), 500e6, 0);
}

static void more_instructions_than_there_was_time_for_are_other_work(void **state) {
    (void)state;
    call(SOLVE, 500, "instructions=50000,cycles-work=10000");
    assert_measured_half_alone(explain());
}

static void a_quicker_second_run_is_other_work(void **state) {
    (void)state;
    set_count(&modelled, "cpu-time", 100 * MS);
    call(SOLVE, 500, "instructions=5,cycles-work=5");
    assert_measured_half_alone(explain());
}

static void a_run_for_a_fixed_time_is_other_work(void **state) {
    (void)state;
    set_count(&modelled, "wall-time", 510 * MS);
    call(SOLVE, 500, "instructions=5,cycles-work=5");
    for (int i = 0; i < 100; i++)
        call(CLOCK, 0, "instructions=0.0001");
    assert_measured_half_alone(explain());
}

static void a_pmu_counts_the_first_runs_instructions_too(void **state) {
    (void)state;
    set_count(&native, "instructions", 1000e6);
    call(SOLVE, 500, "instructions=1500,cycles-work=500");
    assert_measured_half_alone(explain());
}

/* The made-up machine does 40 GFLOP/s, and reads 10 GB/s from memory. */
static void the_roofline_takes_the_slower_roof(void **state) {
    (void)state;
    plant_peak(made_rates());
    call(SOLVE, 500,
         "instructions=900,flops=500,flops-double=500,memory-bytes=2000,cycles-memory=500");
    call(OTHER, 500,
         "instructions=900,flops=5000,flops-double=5000,memory-bytes=100,cycles-work=500");
    json_t *result = explain();
    assert_string_equal(text_at(result, "profile/functions/solve/roofline/verdict"),
                        "memory-bound");
    assert_near(number_at(result, "profile/functions/solve/metrics/gflops/value"), 2, 1e-6);
    assert_near(number_at(result, "profile/functions/solve/metrics/percent-of-roof/value"), 80,
                1e-6);
    assert_string_equal(text_at(result, "profile/functions/other/roofline/verdict"),
                        "compute-bound");
    assert_near(number_at(result, "profile/functions/other/metrics/percent-of-peak/value"), 50,
                1e-6);
    assert_contains(screen, "solve is memory-bound");
}

static void a_roof_that_the_causes_deny_is_no_verdict(void **state) {
    (void)state;
    plant_peak(made_rates());
    call(SOLVE, 500,
         "instructions=900,flops=50,flops-double=50,memory-bytes=250,cycles-dependency=500");
    call(OTHER, 500, "instructions=900,flops=500,flops-double=500,memory-bytes=1,cycles-tlb=500");
    json_t *result = explain();
    assert_string_equal(text_at(result, "profile/functions/solve/roofline/verdict"), "undecided");
    assert_string_equal(text_at(result, "profile/functions/other/roofline/verdict"), "undecided");
    assert_contains(screen, "solve is held back by neither roof");
    assert_contains(screen, "10.0% of what the bandwidth of");
    assert_contains(screen, "5.0% of the peak");
}

static void a_stray_sample_gets_no_row(void **state) {
    (void)state;
    call(SOLVE, 60, "cycles-divider=60");
    call(OTHER, 2, "cycles-work=0.001");
    call(INNER, 1, "cycles-work=1");
    explain();
    assert_lacks(screen, "other 3.2%");
    assert_contains(screen, "inner 1.6%");
    assert_contains(squeezed(shell("tallyho report -v r.json").out), "other 3.2%");
}

static void a_model_that_misses_everywhere_says_so(void **state) {
    (void)state;
    call(SOLVE, 20, "instructions=5,cycles-work=5");
    call(OTHER, 20, "instructions=5,cycles-branch=5");
    assert_int_equal(findings_in(explain()), 0);
    assert_contains(screen, "too far from the measurement");
}

static void a_diff_names_the_cause_that_changed(void **state) {
    call(SOLVE, 1000, "cycles-work=200,cycles-branch=800");
    explain();
    shell_expecting(0, "mv r.json old");
    tear_down(state);
    set_up(state);
    call(SOLVE, 400, "cycles-work=300,cycles-branch=100");
    explain();
    const char *text = squeezed(shell_expecting(0, "tallyho diff old r.json").out);
    assert_contains(text, "The cause that changed most is branch, with 700.0 M fewer cycles.");
    assert_contains(text, "solve -600.0 M -60.00% branch -700.0 M");
    assert_contains(shell_expecting(0, "tallyho diff old old").out, "No cause changed");
    shell_expecting(0, "tallyho diff -o d.json old r.json");
    assert_string_equal(text_at(load_result("d.json"), "subjects/0/cause"), "branch");
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_share_is_measured_and_then_divided_by_the_model),
        CASE(a_model_that_falls_short_is_not_stretched),
        CASE(under_half_is_unexplained_and_no_cause_is_claimed),
        CASE(a_few_samples_check_nothing),
        CASE(waits_for_data_are_told_apart_by_their_lines),
        CASE(what_only_the_allocator_calls_is_part_of_it),
        CASE(the_kernel_and_waiting_come_before_the_code),
        CASE(more_instructions_than_there_was_time_for_are_other_work),
        CASE(a_quicker_second_run_is_other_work),
        CASE(a_run_for_a_fixed_time_is_other_work),
        CASE(a_pmu_counts_the_first_runs_instructions_too),
        CASE(the_roofline_takes_the_slower_roof),
        CASE(a_roof_that_the_causes_deny_is_no_verdict),
        CASE(a_stray_sample_gets_no_row),
        CASE(a_model_that_misses_everywhere_says_so),
        CASE(a_diff_names_the_cause_that_changed),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
