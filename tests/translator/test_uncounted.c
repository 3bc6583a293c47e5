/* Translated and modelled counts leave out the library's own work. The programs call it from a loop
 * in assembly, so each expected figure is a number of that loop's steps. */
#include "base/common.h"
#include "support/sets.h"
#include "support/shell.h"
#include "support/spin.h"
#include "support/stepping.h"
#include "support/translation.h"

#include <errno.h>
#include <stdlib.h>

#define FIVE_EVENTS "instructions,loads,stores,branches,flops"
#define ALONE "TALLYHO_TRANSLATE=always TALLYHO_QUIET=1 TALLYHO_OUTPUT=r.json "
#define STAT "tallyho stat --translate always -o r.json "

enum { STEP_INSTRUCTIONS = 10, ROUND_STEPS = 4 * 20000 };

static const struct {
    const char *name;
    int per_step;
} events[] = {{"instructions", STEP_INSTRUCTIONS},
              {"loads", 6},
              {"stores", 1},
              {"branches", 2},
              {"flops", 1}};

static const char *const programs[] = {"probe_scenes", "probe_scenes_static"};

static void assert_regions(size_t event_count) {
    static const struct {
        const char *name;
        int inclusive, exclusive;
    } regions[] = {
        {"outer", 18, 5}, {"empty", 1, 1}, {"recursive", 5, 5}, {"reports", 4, 4}, {"clock", 3, 3}};
    json_t *result = load_result("r.json");
    for (size_t i = 0; i < LENGTH(regions); i++) {
        for (size_t j = 0; j < event_count; j++) {
            const char *region = regions[i].name, *event = events[j].name;
            assert_near(number_atf(result, "regions/%s/counts/%s/value", region, event),
                        regions[i].inclusive * events[j].per_step, 0);
            assert_near(number_atf(result, "regions/%s/exclusive/%s/value", region, event),
                        regions[i].exclusive * events[j].per_step, 0);
        }
    }
}

TEST(regions_count_only_the_program_whatever_the_events) {
    need_translator();
    for (size_t i = 0; i < LENGTH(programs); i++) {
        shell_expecting(0, ALONE "TALLYHO_EVENTS=instructions %s regions", programs[i]);
        assert_regions(1);
        shell_expecting(0, ALONE "TALLYHO_EVENTS=" FIVE_EVENTS ",cpu-time,l2-misses %s regions",
                        programs[i]);
        assert_regions(LENGTH(events));
    }
    struct outcome report = shell_expecting(0, "tallyho report r.json");
    assert_contains(report.out, "The figures include the probes");
    assert_lacks(report.out, " instructions,");
    assert_true(number_at(load_result("r.json"), "probe_cost/counts/wall-time/value") > 0);
}

TEST(so_do_regions_under_stat) {
    need_translated_commands();
    for (size_t i = 0; i < LENGTH(programs); i++) {
        shell_expecting(0, STAT "-e " FIVE_EVENTS " -- %s regions", programs[i]);
        assert_regions(LENGTH(events));
    }
}

TEST(sets_and_series_count_only_the_program) {
    need_translator();
    for (size_t i = 0; i < LENGTH(programs); i++) {
        assert_string_equal(shell_expecting(0, "%s sets " FIVE_EVENTS, programs[i]).out,
                            "first 10 6 1 2 1\n"
                            "difference 20 12 2 4 2\n"
                            "reset 30 18 3 6 3\n"
                            "stopped 50 30 5 10 5\n"
                            "sample 10 6 1 2 1\n");
    }
}

TEST(papi_counts_only_the_program) {
    need_translator();
    assert_string_equal(shell_expecting(0, "TALLYHO_TRANSLATE=always PAPI_EVENTS=PAPI_TOT_INS "
                                           "papi_probes")
                            .out,
                        "10 20 10\n");
    shell_expecting(0, "mv papi_hl_output/*.json r.json");
    json_t *regions = at(load_result("r.json"), "threads/0/regions");
    assert_string_equal(text_at(regions, "0/PAPI_TOT_INS"), "30");
    assert_string_equal(text_at(regions, "1/PAPI_TOT_INS"), "10");
}

static void need_plain_programs(void) {
    need_translator();
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer adds to a program's functions and signal handlers");
#endif
}

/* Binding one function takes the loader several hundred instructions. */
TEST(a_first_call_is_not_charged_for_its_binding) {
    need_plain_programs();
    shell_expecting(0, ALONE "TALLYHO_EVENTS=instructions probe_scenes lazy "
                             "\"$(dirname \"$(command -v probe_scenes)\")/liblazy_probes.so\"");
    assert_in_range(number_at(load_result("r.json"), "regions/lazy/counts/instructions/value"), 3,
                    20);
}

TEST(a_handler_that_interrupts_a_probe_is_counted) {
    need_plain_programs();
    static const char *const lists[] = {"instructions", "instructions,l1d-misses"};
    for (size_t i = 0; i < LENGTH(lists); i++) {
        long signals =
            strtol(shell_expecting(0, ALONE "TALLYHO_EVENTS=%s probe_scenes signals", lists[i]).out,
                   NULL, 10);
        assert_true(signals > 0);
        assert_near(number_at(load_result("r.json"), "regions/outer/counts/instructions/value"),
                    (ROUND_STEPS + 3) * STEP_INSTRUCTIONS + 2 * 6 + 4.0 * (double)signals, 0);
    }
}

static double total_of_mixed(const char *program, const char *event, int calls_library) {
    shell_expecting(0, "TALLYHO_EVENTS= " STAT "-e %s -- %s mixed %d", event, program,
                    calls_library);
    return number_atf(load_result("r.json"), "counts/%s/value", event);
}

/* The other run has a bare return in place of each call. At exit, the C library spends a few dozen
 * instructions of its own on dropping the handlers for fork that the first region installs. */
TEST(a_commands_total_has_no_probes_no_set_up_and_no_report) {
    need_translated_commands();
    need_fixed_addresses();
    for (size_t i = 0; i < LENGTH(programs); i++) {
        double without = total_of_mixed(programs[i], "instructions", 0) - ROUND_STEPS;
        assert_between(total_of_mixed(programs[i], "instructions", 1), without, without + 200);
    }
    double misses = total_of_mixed(programs[0], "l1d-misses", 0);
    assert_between(total_of_mixed(programs[0], "l1d-misses", 1), misses, misses + 4);
}

TEST(a_profile_has_no_samples_in_probes) {
    need_translated_commands();
    static const int periods[] = {997, 1009}; /* by tracing, and by counting down */
    for (size_t i = 0; i < LENGTH(periods); i++) {
        shell_expecting(
            0,
            "tallyho profile --translate always -g -e instructions --period %d -o r.json -- "
            "probe_scenes mixed 1",
            periods[i]);
        const char *stacks = shell_expecting(0, "tallyho report -f folded r.json").out;
        assert_lacks(stacks, "tallyho_region");
        assert_lacks(stacks, "run_steps;");
        assert_contains(stacks, ";run_steps ");
        assert_near(strtod(strstr(stacks, ";run_steps ") + strlen(";run_steps "), NULL),
                    ROUND_STEPS * STEP_INSTRUCTIONS / (double)periods[i], 0.002);
    }
}

TEST(a_blas_routine_counts_as_it_does_without_its_wrapper) {
    need_translated_commands();
    shell_expecting(0, "tallyho profile --translate always -e instructions --period 1 -o r.json -- "
                       "blas_loader handle");
    double alone = strtod(
        shell_expecting(0, "tallyho report -f folded r.json | sed -n 's/^ddot_ //p'").out, NULL);
    shell_expecting(0,
                    "tallyho blas --translate always -e instructions -o r.json blas_loader handle");
    assert_near(number_at(load_result("r.json"), "regions/ddot/counts/instructions/value"), alone,
                0);
}

static __attribute__((noinline)) void wrapper(void) {
    spin(100000 / SPIN_INSTRUCTIONS);
}

TEST(a_binding_can_exclude_its_wrapper) {
    uint64_t counted, excluded;
    tallyho_counters *counters = open_translated("instructions");
    wrapper();
    assert_ok(tallyho_counters_difference(counters, &counted));
    for (int i = 0; i < 100; i++)
        assert_ok(tallyho_exclude_function(wrapper));
    assert_ok(tallyho_counters_reset(counters));
    wrapper();
    assert_ok(tallyho_counters_difference(counters, &excluded));
    tallyho_counters_close(counters);
    assert_in_range(counted, 100000, 101000);
    assert_in_range(excluded, 2, 100);
    assert_int_equal(tallyho_exclude_function(NULL), -EINVAL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(regions_count_only_the_program_whatever_the_events),
        cmocka_unit_test(so_do_regions_under_stat),
        cmocka_unit_test(sets_and_series_count_only_the_program),
        cmocka_unit_test(papi_counts_only_the_program),
        cmocka_unit_test(a_first_call_is_not_charged_for_its_binding),
        cmocka_unit_test(a_handler_that_interrupts_a_probe_is_counted),
        cmocka_unit_test(a_commands_total_has_no_probes_no_set_up_and_no_report),
        cmocka_unit_test(a_profile_has_no_samples_in_probes),
        cmocka_unit_test(a_blas_routine_counts_as_it_does_without_its_wrapper),
        cmocka_unit_test(a_binding_can_exclude_its_wrapper),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
