/* Work against a made-up machine: 40 and 80 GFLOP/s, and 200, 100, 50 and 10 GB/s. */
#include "machine/peak/rates.h"
#include "support/made_peak.h"
#include "support/translation.h"

#define GIB ((uint64_t)1 << 30)

static struct th_roof on_cores(unsigned cores, struct th_workload work) {
    struct th_rates rates = made_rates();
    work.ns = work.ns > 0 ? work.ns : 1e18;
    return th_roofline_of(&work, &rates, cores);
}

static void mixed_work_adds_up_its_least_times(void **state) {
    (void)state;
    /* 400 and 800 flops take 10 ns each. */
    assert_near(on_cores(8, (struct th_workload){.flops = {400, 800}}).gflops, 60, 1e-12);
    /* 400 on one core take 10 ns, and 1,600 on four take another 10. */
    struct th_workload work = {.flops = {2000}, .parallel_flops = {1600}, .threads = 4};
    assert_near(on_cores(8, work).gflops, 100, 1e-12);
    assert_near(on_cores(8, work).cores, 2.5, 1e-12);
    assert_near(on_cores(2, work).gflops, 2000.0 / 30, 1e-12);
    assert_near(on_cores(1, work).gflops, 40, 1e-12);
    assert_int_equal(on_cores(1, work).bound, BOUND_UNKNOWN);
}

static void the_verdict_turns_at_each_levels_ridge(void **state) {
    (void)state;
    const struct {
        uint64_t bytes;
        enum th_level level;
        double ridge;
    } cases[] = {{32 << 10, LEVEL_L1D, 0.2},
                 {(32 << 10) + 1, LEVEL_L2, 0.4},
                 {32 << 20, LEVEL_LLC, 0.8},
                 {GIB, LEVEL_MEMORY, 4}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct th_workload work = {
            .flops = {0.99e12 * cases[i].ridge}, .bytes = 1e12, .largest_bytes = cases[i].bytes};
        assert_int_equal(on_cores(1, work).level, cases[i].level);
        assert_int_equal(on_cores(1, work).bound, BOUND_MEMORY);
        work.flops[0] = 1.01e12 * cases[i].ridge;
        assert_int_equal(on_cores(1, work).bound, BOUND_COMPUTE);
    }
}

static void bytes_that_outran_a_level_came_from_a_nearer_one(void **state) {
    (void)state;
    struct th_workload work = {.ns = 1e9, .flops = {1e9}, .bytes = 19e9, .largest_bytes = GIB};
    assert_int_equal(on_cores(1, work).level, LEVEL_MEMORY);
    work.bytes = 150e9;
    assert_int_equal(on_cores(1, work).level, LEVEL_L2);
    assert_true(on_cores(1, work).is_level_from_rate);
}

static enum th_bound with_team(double flops_per_byte, double threads, unsigned callers,
                               unsigned team_cores) {
    struct th_rates rates = made_rates();
    rates.team_cores = team_cores;
    rates.team_gbs = team_cores ? 20 : 0;
    double flops = flops_per_byte * 1e12;
    struct th_workload work = {1e18, {flops}, {flops}, threads, callers, 1e12, GIB};
    return th_roofline_of(&work, &rates, 8).bound;
}

static void memory_does_not_scale_with_threads(void **state) {
    (void)state;
    /* Eight cores do 320 GFLOP/s, and were measured at 20 GB/s. */
    assert_int_equal(with_team(15, 8, 1, 8), BOUND_MEMORY);
    assert_int_equal(with_team(17, 8, 1, 8), BOUND_COMPUTE);
    /* Unmeasured, they may have from 10 to 80 GB/s. */
    assert_int_equal(with_team(3.9, 8, 1, 0), BOUND_MEMORY);
    assert_int_equal(with_team(15, 8, 1, 0), BOUND_UNDECIDED);
    assert_int_equal(with_team(33, 8, 1, 0), BOUND_COMPUTE);
    /* Each of eight callers had from 2.5 to 10 GB/s for its 40 GFLOP/s. */
    assert_int_equal(with_team(3.9, 1, 8, 8), BOUND_MEMORY);
    assert_int_equal(with_team(15, 1, 8, 8), BOUND_UNDECIDED);
    assert_int_equal(with_team(17, 1, 8, 8), BOUND_COMPUTE);
}

static void hyperthreads_are_one_core_and_the_fastest_kind_is_found(void **state) {
    (void)state;
    shell_expecting(0,
                    "for cpu in 0:0,2:4000 1:1,3:4000 2:0,2:4000 3:1,3:4000 4:4:3000; do"
                    " IFS=:; set -- $cpu; d=sys/devices/system/cpu/cpu$1;"
                    " mkdir -p $d/topology $d/cpufreq; echo $2 >$d/topology/thread_siblings_list;"
                    " echo $3 >$d/cpufreq/cpuinfo_max_freq; done");
    const char *const cases[][3] = {{"0-4", "0-1,4", "0-3"},
                                    {"0,2", "0", "0,2"},
                                    {"4", "4", "4"},
                                    {"2-4", "2-4", "2-3"},
                                    {"7-8", "7-8", "7-8"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct th_cpus cpus;
        struct th_allowed_cores allowed;
        th_cpus_parse(cases[i][0], &cpus);
        th_allowed_cores_of(".", &cpus, &allowed);
        struct th_cpus_text cores = th_cpus_text(&allowed.cores);
        struct th_cpus_text fastest = th_cpus_text(&allowed.fastest);
        assert_string_equal(cores.text, cases[i][1]);
        assert_string_equal(fastest.text, cases[i][2]);
    }
}

static void assert_peak(json_t *result, const char *row, double gflops) {
    double flops = number_atf(result, "%s/counts/flops/value", row);
    double ns = number_atf(result, "%s/counts/wall-time/value", row);
    assert_near(number_atf(result, "%s/metrics/peak-gflops/value", row), gflops, 1e-9);
    assert_near(number_atf(result, "%s/metrics/percent-of-peak/value", row),
                100 * flops / ns / gflops, 1e-9);
}

static void rows_get_a_percent_and_a_verdict(void **state) {
    (void)state;
    plant_peak(made_rates());
    for (int under_stat = 0; under_stat < 2; under_stat++) {
        json_t *result =
            result_of_scenario(under_stat ? "TALLYHO_OUTPUT= tallyho stat -o r.json" : "", "kinds");
        double cores = number_at(result, "peak/cores");
        assert_string_equal(text_at(result, "peak/source"), "cached");
        assert_peak(result, "regions/streams", 40);
        assert_peak(result, "regions/computes", 80);
        assert_peak(result, "regions/shared", 40 * cores);
        assert_peak(result, "regions/mixed", 2000 / (25 + 12.5));
        assert_peak(result, "regions_total", 111000 / (25 + 1250 + 200 / cores + 37.5));
        assert_string_equal(text_at(result, "regions/streams/roofline/verdict"), "memory-bound");
        assert_string_equal(text_at(result, "regions/computes/roofline/verdict"), "compute-bound");
        assert_string_equal(text_at(result, "regions/mixed/roofline/precision"), "mixed");
        assert_null(at(result, "regions/idle/metrics/percent-of-peak"));
    }
}

static void every_format_shows_them_without_the_cache(void **state) {
    plant_peak(made_rates());
    result_of_scenario("", "kinds");
    shell("mv r.json kept");
    forget_peak(state);
    const char *table = squeezed(shell_expecting(0, "tallyho report -v kept").out);
    assert_contains(table, "\n streams double 1 40.00 0.0% 7.812 KiB l1d 0.200 memory-bound\n");
    assert_contains(table, "\n total mixed ");
    assert_contains(table, "40.00 GFLOP/s in double precision and 80.00 in single");
    assert_contains(shell("tallyho report --format markdown kept").out, "compute-bound");
    const char *csv = shell("tallyho report --format csv kept").out;
    assert_contains(csv, "\nregion,computes,,,peak-gflops,80,GFLOP/s,clock,,,\n");
    assert_contains(
        csv, "\nregion,streams,,,ridge,0.2,,clock,,,\"memory-bound, by the bandwidth of l1d");
    assert_contains(csv, "\nregions-total,,,,percent-of-peak,");
    assert_int_not_equal(access("tallyho", F_OK), 0);
}

static void there_is_no_verdict_without_bytes_and_no_peak_without_flops(void **state) {
    (void)state;
    assert_null(at(result_of_scenario("", "without-flops"), "peak"));
    assert_int_not_equal(access("tallyho", F_OK), 0);
    plant_peak(made_rates());
    json_t *result = result_of_scenario("", "without-bytes");
    assert_peak(result, "regions/bare", 40);
    assert_non_null(at(result, "regions/work/roofline/verdict"));
    assert_null(at(result, "regions/bare/roofline/verdict"));
    assert_null(at(result, "regions_total/roofline/verdict"));
}

static void clearing_forgets_precision_threads_and_size(void **state) {
    (void)state;
    plant_peak(made_rates());
    json_t *result = result_of_scenario("", "cleared");
    assert_peak(result, "regions/work", 40);
    assert_int_equal(number_at(result, "regions/work/roofline/largest_call_bytes"), 8000);
}

static void a_row_above_the_peak_says_so_and_is_not_cut_down(void **state) {
    (void)state;
    plant_peak(made_rates());
    assert_peak(result_of_scenario("", "too-much"), "regions/work", 40);
    assert_contains(shell("tallyho report r.json").out, "[1] above the peak: ");
}

/* Under translation the time of so short a region is mostly tallyho's. */
static void counted_flops_bring_their_precision(void **state) {
    (void)state;
    need_translated_commands();
    plant_peak(made_rates());
    json_t *result =
        result_of_scenario("TALLYHO_TRANSLATE=always TALLYHO_EVENTS=@flops", "undeclared");
    assert_int_equal(number_at(result, "regions/sum/counts/flops/value"), 1000);
    assert_false(json_is_number(at(result, "regions/sum/metrics/percent-of-peak/value")));
    result = result_of_scenario("tallyho stat -r 1 --translate always -e @flops -o r.json",
                                "undeclared");
    assert_peak(result, "regions/sum", 80);
    assert_contains(squeezed(shell("tallyho report -v r.json").out), " GFLOP/s translated\n");
    result =
        result_of_scenario("tallyho stat -r 1 --translate always -e flops -o r.json", "undeclared");
    assert_peak(result, "regions/sum", 80);
    assert_string_equal(text_at(result, "regions/sum/roofline/precision"), "single");
}

#define COUNT_FLOPS "tallyho stat -r 1 --translate always -e flops -o r.json"

static void assert_no_percent(json_t *row, const char *reason) {
    assert_true(json_is_null(at(row, "metrics/percent-of-peak/value")));
    assert_contains(text_at(row, "metrics/percent-of-peak/reason"), reason);
    assert_contains(squeezed(shell("tallyho report r.json").out), reason);
}

static void sixteen_bit_flops_have_no_peak(void **state) {
    (void)state;
    need_translated_commands();
    if (shell("grep -qw avx512_bf16 /proc/cpuinfo").status != 0)
        skip_because("this CPU has no bfloat16 products");
    plant_peak(made_rates());
    json_t *row = at(result_of_scenario(COUNT_FLOPS, "half-precision"), "regions/sum");
    assert_int_equal(number_at(row, "counts/flops/value"), 16);
    assert_no_percent(row, "no peak for 16-bit flops");
}

static void an_open_call_does_not_pass_the_peak(void **state) {
    (void)state;
    plant_peak(made_rates());
    assert_no_percent(at(result_of_scenario("", "left-open"), "regions/work"), "an open call");
}

static void a_shared_calls_rates_are_of_all_its_threads(void **state) {
    (void)state;
    need_translated_commands();
    plant_peak(made_rates());
    json_t *row = at(result_of_scenario(COUNT_FLOPS, "shared"), "regions/call");
    assert_int_equal(number_at(row, "counts/flops/value"), 1000);
    assert_near(number_at(row, "metrics/flops-per-byte/value"), 0.5, 1e-9);
    assert_near(number_at(row, "metrics/gflops/value"),
                4000 / number_at(row, "counts/wall-time/value"), 1e-9);
}

static void the_function_table_has_both_verdicts(void **state) {
    (void)state;
    plant_peak(made_rates());
    assert_contains(shell_expecting(0, "TALLYHO_OUTPUT=r.json function_table 1").err,
                    "percent-of-peak");
    json_t *result = load_result("r.json");
    assert_peak(result, "regions/gemm", 80);
    assert_string_equal(text_at(result, "regions/gemm/roofline/verdict"), "compute-bound");
    assert_string_equal(text_at(result, "regions/gemv/roofline/verdict"), "memory-bound");
}

static void counted_bytes_give_a_verdict(void **state) {
    (void)state;
    need_translated_commands();
    plant_peak(made_rates());
    json_t *result = result_of_scenario(
        "tallyho stat -r 1 --translate always -e @flops,@memory -o r.json", "counted");
    assert_string_equal(text_at(result, "regions/streams/roofline/verdict"), "memory-bound");
    assert_string_equal(text_at(result, "regions/computes/roofline/verdict"), "compute-bound");
    assert_string_equal(text_at(result, "regions/computes/roofline/level_from"), "counted");
    result = result_of_scenario(
        "tallyho stat -r 1 --translate always --core zen3 -e @flops,memory-bytes -o r.json",
        "counted");
    assert_string_equal(text_at(result, "regions/computes/roofline/verdict"), "compute-bound");
    assert_string_equal(text_at(result, "regions/computes/roofline/level"), "memory");
}

#define FRESH(test) cmocka_unit_test_setup(test, forget_peak)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mixed_work_adds_up_its_least_times),
        cmocka_unit_test(the_verdict_turns_at_each_levels_ridge),
        cmocka_unit_test(bytes_that_outran_a_level_came_from_a_nearer_one),
        cmocka_unit_test(memory_does_not_scale_with_threads),
        cmocka_unit_test(hyperthreads_are_one_core_and_the_fastest_kind_is_found),
        FRESH(rows_get_a_percent_and_a_verdict),
        FRESH(every_format_shows_them_without_the_cache),
        FRESH(there_is_no_verdict_without_bytes_and_no_peak_without_flops),
        FRESH(clearing_forgets_precision_threads_and_size),
        FRESH(a_row_above_the_peak_says_so_and_is_not_cut_down),
        FRESH(counted_flops_bring_their_precision),
        FRESH(counted_bytes_give_a_verdict),
        FRESH(sixteen_bit_flops_have_no_peak),
        FRESH(an_open_call_does_not_pass_the_peak),
        FRESH(a_shared_calls_rates_are_of_all_its_threads),
        FRESH(the_function_table_has_both_verdicts),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
