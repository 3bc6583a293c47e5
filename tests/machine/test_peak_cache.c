/* When the peak is measured, and how it is kept. */
#include "support/made_peak.h"
#include "support/retry.h"
#include "support/translation.h"

static const char *source_of(const char *before, const char *scenario) {
    return text_at(result_of_scenario(before, scenario), "peak/source");
}

static void assert_not_measured(json_t *result, const char *why) {
    assert_contains(text_at(result, "peak/reason"), why);
    assert_null(at(result, "regions/0/metrics/percent-of-peak"));
    assert_int_not_equal(shell("grep -qs gflops tallyho/*.json").status, 0);
}

/* ThreadSanitizer has a thread of its own, which never parks. */
static void need_quiet_exit(void) {
#ifdef __SANITIZE_THREAD__
    skip_because("the sanitizer's thread keeps a program from measuring at exit");
#endif
}

static void the_first_exit_measures_and_later_ones_do_not(void **state) {
    (void)state;
    need_quiet_exit();
    json_t *result = result_of_scenario("", "midway");
    assert_string_equal(text_at(result, "peak/source"), "measured");
    assert_true(number_at(result, "peak/reads/memory/gb_per_second") > 0);
    assert_null(at(result, "peak/shared_memory")); /* that would take threads */
    double gflops = number_at(result, "peak/gflops/double");
    assert_contains(text_at(load_result("midway.json"), "peak/reason"), "until the program exits");

    assert_string_equal(source_of("", "midway"), "cached");
    assert_near(number_at(load_result("midway.json"), "peak/gflops/double"), gflops, 0);
}

static void of_many_that_end_at_once_one_measures(void **state) {
    (void)state;
    need_quiet_exit();
    shell_expecting(0,
                    "for i in 1 2 3 4 5 6; do TALLYHO_OUTPUT=$i.json peak_work one & done; wait");
    assert_int_equal(occurrences(shell("cat ?.json").out, "\"measured\""), 1);
    assert_string_equal(source_of("", "one"), "cached");
}

static void a_running_program_is_left_alone(void **state) {
    (void)state;
    assert_contains(shell_expecting(0, "peak_work signalled").err, "no peak: it is not measured");
    assert_not_measured(result_of_scenario("", "beside-runner"), "other threads");
    shell_expecting(0, "TALLYHO_OUTPUT=- peak_work forked >r.json");
    assert_not_measured(load_result("r.json"), "forked child");
    shell_expecting(0, "TALLYHO_QUIET=1 peak_work one");
    shell_expecting(0, "TALLYHO_OUTPUT=r.json tallyho bench --runs 2 --warmup 0 'peak_work one'");
    assert_not_measured(load_result("r.json"), "tallyho is measuring");
}

static void an_idle_pool_is_no_obstacle(void **state) {
    (void)state;
    need_quiet_exit();
    if (access("/proc/self/syscall", R_OK) != 0)
        skip_because("this kernel does not show what a thread waits for");
    assert_string_equal(source_of("", "beside-pool"), "measured");
}

static void stat_measures_after_the_command(void **state) {
    (void)state;
    assert_contains(text_at(result_of_scenario("tallyho stat -o s.json", "one"), "peak/reason"),
                    "tallyho is measuring");
    assert_string_equal(text_at(load_result("s.json"), "peak/source"), "measured");
    assert_string_equal(source_of("", "one"), "cached");
}

static void it_is_never_measured_under_translation(void **state) {
    (void)state;
    need_translator();
    need_quiet_exit();
    assert_not_measured(
        result_of_scenario("TALLYHO_TRANSLATE=always TALLYHO_EVENTS=instructions", "lasting"),
        "under translation");
}

static void it_can_be_turned_off(void **state) {
    (void)state;
    assert_not_measured(result_of_scenario("TALLYHO_PEAK=cached", "one"), "none is cached");
    assert_not_measured(result_of_scenario("TALLYHO_PEAK=of", "one"), "auto, cached or off");
    plant_peak(made_rates());
    assert_string_equal(source_of("TALLYHO_PEAK=' Cached'", "one"), "cached");
    assert_null(at(result_of_scenario("TALLYHO_PEAK=OFF", "one"), "peak"));
    assert_null(at(result_of_scenario("TALLYHO_PEAK=0", "one"), "peak"));
}

static void a_damaged_or_foreign_cache_is_not_believed(void **state) {
    (void)state;
    static const char *const harms[] = {
        ": >$f",
        "head -c 99 $f >x; mv x $f",
        "echo '[1]' >$f",
        "echo more >>$f",
        "head -c 99999 /dev/zero | tr '\\0' [ >$f",
        "sed -i 's/40.0/-40.0/' $f",
        "sed -i 's/80.0/1e300/' $f",
        "sed -i 's/\"memory/\"other/' $f",
        "sed -i 's/ CPUs/0 CPUs/' $f",
        "mv $f elsewhere; ln -s ../elsewhere $f",
        "chown 12345 $f || rm $f",
        "rm $f; mkfifo $f",
    };
    for (size_t i = 0; i < LENGTH(harms); i++) {
        const char *path = plant_peak(made_rates()); /* over the last one's harm */
        assert_string_equal(source_of("TALLYHO_PEAK=cached", "one"), "cached");
        shell_expecting(0, "f='%s'; %s", path, harms[i]);
        assert_string_equal(source_of("TALLYHO_PEAK=cached", "one"), "unavailable");
    }
    assert_string_equal(source_of("TALLYHO_OUTPUT= tallyho stat -o r.json", "one"), "measured");
    assert_string_equal(source_of("", "one"), "cached");
}

static void the_cache_is_json_in_any_spacing(void **state) {
    (void)state;
    static const size_t layouts[] = {JSON_COMPACT, JSON_INDENT(8)};
    struct th_rates rates = made_rates();
    rates.read_gbs[LEVEL_LLC] = 0;
    rates.bytes[LEVEL_LLC] = 0;
    rates.team_cores = 2;
    rates.team_gbs = 12.5;
    rates.was_busy = true;
    for (size_t i = 0; i < LENGTH(layouts); i++) {
        const char *path = plant_peak(rates);
        assert_int_equal(json_dump_file(load_result(path), path, layouts[i]), 0);
        json_t *peak = at(result_of_scenario("TALLYHO_PEAK=cached", "one"), "peak");
        assert_near(number_at(peak, "gflops/single"), 80, 0);
        assert_near(number_at(peak, "reads/l2/bytes"), 512 << 10, 0);
        assert_null(at(peak, "reads/llc"));
        assert_near(number_at(peak, "shared_memory/gb_per_second"), 12.5, 0);
        assert_true(json_is_true(at(peak, "busy")));
    }
}

/* Or the program would be held up at every exit. */
static void only_the_tool_measures_what_it_cannot_keep(void **state) {
    (void)state;
    need_quiet_exit();
    assert_not_measured(result_of_scenario("XDG_CACHE_HOME=/dev/null/x", "one"), "XDG_CACHE_HOME");
    assert_not_measured(result_of_scenario("XDG_CACHE_HOME=relative HOME=", "one"), "HOME");
    assert_not_measured(result_of_scenario("XDG_CACHE_HOME= HOME=$PWD/absent", "one"), "absent");
    assert_contains(shell_expecting(0, "(ulimit -f 0; peak_work one) 2>&1 | cat").out, "no peak: ");
    assert_string_equal(
        source_of("XDG_CACHE_HOME=/dev/null/x TALLYHO_OUTPUT= tallyho stat -o r.json", "one"),
        "measured");
}

static void a_program_short_of_memory_goes_without(void **state) {
    (void)state;
#ifdef TALLYHO_SANITIZED
    skip_because("sanitizers cannot work under a limit on address space");
#endif
    assert_not_measured(result_of_scenario("", "cramped"), "no memory");
}

static void an_old_peak_that_is_passed_is_tried_again_once(void **state) {
    (void)state;
    need_quiet_exit();
    struct th_rates rates = made_rates();
    rates.measured_at -= 2 * 24 * 60 * 60;
    rates.gflops[TALLYHO_PRECISION_DOUBLE] = 0.001;
    rates.gflops[TALLYHO_PRECISION_SINGLE] = 99999;
    plant_peak(rates);
    assert_string_equal(source_of("", "one"), "cached");
    json_t *result = result_of_scenario("", "too-much");
    assert_true(number_at(result, "peak/gflops/double") > 0.001);
    assert_near(number_at(result, "peak/gflops/single"), 99999, 0);
    assert_string_equal(source_of("", "too-much"), "cached");
}

static struct th_rates rates_of(double gflops) {
    struct th_rates rates = made_rates();
    rates.gflops[TALLYHO_PRECISION_DOUBLE] = gflops;
    return rates;
}

static void a_peak_that_is_too_low_is_raised_at_once(void **state) {
    (void)state;
    const char *path = plant_peak(rates_of(1e-4));
    shell_expecting(0, "GFLOPS=1e-3 tallyho stat -o r.json peak_work at-rate-midway");
    assert_between(
        number_at(load_result("midway.json"), "regions/work/metrics/percent-of-peak/value"), 0, 99);
    assert_between(number_at(load_result("r.json"), "regions/work/metrics/percent-of-peak/value"),
                   0, 99);
    assert_true(number_at(load_result(path), "gflops/double") > 1e-3);
}

/* No trial reaches the planted rate, as if the clock had been slower ever since. */
static void a_row_a_little_above_any_trial_is_its_own_peak(void **state) {
    (void)state;
    plant_peak(rates_of(10000));
    json_t *metrics = at(result_of_scenario("GFLOPS=12000", "at-rate"), "regions/work/metrics");
    double gflops = number_at(metrics, "gflops/value");
    assert_near(number_at(metrics, "peak-gflops/value"), MAX(gflops, 10000), 1e-9);
    assert_near(number_at(metrics, "percent-of-peak/value"), MIN(gflops / 100, 100), 1e-9);
}

static void a_passed_peak_that_cannot_be_checked_gives_no_percent(void **state) {
    (void)state;
    plant_peak(rates_of(1e-4));
    json_t *result = result_of_scenario("GFLOPS=1 TALLYHO_PEAK=cached", "at-rate");
    assert_true(json_is_null(at(result, "regions/work/metrics/percent-of-peak/value")));
    assert_contains(shell("tallyho report r.json").out,
                    "[1] the row passes a peak that may be too low");
}

static void doctor_shows_it_and_measures_it_anew(void **state) {
    (void)state;
    struct th_rates rates = made_rates();
    rates.gflops[TALLYHO_PRECISION_DOUBLE] = 0.001;
    const char *path = plant_peak(rates);
    const char *page = squeezed(shell("TALLYHO_PEAK=cached tallyho doctor").out);
    assert_contains(page, "\n reading l2 512.0 KiB 1 100.0 GB/s\n");
    assert_contains(shell("tallyho doctor").out, "The peak, measured now");
    assert_true(number_at(load_result(path), "gflops/double") > 0.001);
}

#define FRESH(test) cmocka_unit_test_setup(test, forget_peak)

int main(void) {
    const struct CMUnitTest tests[] = {
        FRESH(the_first_exit_measures_and_later_ones_do_not),
        FRESH(of_many_that_end_at_once_one_measures),
        FRESH(a_running_program_is_left_alone),
        retried(FRESH(an_idle_pool_is_no_obstacle)),
        FRESH(stat_measures_after_the_command),
        retried(FRESH(it_is_never_measured_under_translation)),
        FRESH(it_can_be_turned_off),
        FRESH(a_damaged_or_foreign_cache_is_not_believed),
        FRESH(the_cache_is_json_in_any_spacing),
        FRESH(only_the_tool_measures_what_it_cannot_keep),
        FRESH(a_program_short_of_memory_goes_without),
        FRESH(an_old_peak_that_is_passed_is_tried_again_once),
        FRESH(a_peak_that_is_too_low_is_raised_at_once),
        FRESH(a_row_a_little_above_any_trial_is_its_own_peak),
        FRESH(a_passed_peak_that_cannot_be_checked_gives_no_percent),
        FRESH(doctor_shows_it_and_measures_it_anew),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
