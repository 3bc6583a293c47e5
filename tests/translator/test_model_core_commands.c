/* The model of the core under the subcommands. */
#include "support/model.h"
#include "support/retry.h"
#include "support/shell.h"

#include <stdlib.h>

#define STAT "tallyho stat --core zen3 -e @why,instructions -o r.json "
#define EXACT "tallyho profile --exact --core zen3 -e @why,instructions -o r.json "

enum { TURN_CYCLES = 4 * 3 };

static json_t *result_of(const char *command) {
    need_translated_commands();
    shell_expecting(0, "%s", command);
    return load_result("r.json");
}

static double count_in(json_t *holder, const char *event) {
    return number_atf(holder, "counts/%s/value", event);
}

static json_t *named(json_t *list, const char *name) {
    size_t index;
    json_t *each;
    json_array_foreach (list, index, each)
        if (strncmp(text_at(each, "name"), name, strlen(name)) == 0)
            return each;
    fail_msg("there is no %s", name);
    return NULL;
}

static json_t *function_in(json_t *result, const char *name) {
    return named(at(result, "profile/functions"), name);
}

TEST(the_result_names_the_core_and_says_what_was_scaled) {
    json_t *result = result_of(STAT "core_scenes chains");
    assert_near(count_in(result, "cycles-modelled"), 8020000.0 * TURN_CYCLES, 0.25);
    assert_string_equal(text_at(result, "counts/cycles-modelled/source"), "modelled");
    assert_contains(text_at(result, "counts/cycles-modelled/note"), "scaled");
    assert_string_equal(text_at(result, "cache_model/core/name"), "zen3");
    assert_true(json_is_false(at(result, "cache_model/core/measured")));
    assert_int_equal(number_at(result, "cache_model/core/memory_latency"), 340);
    assert_int_equal(number_at(result, "cache_model/l2/bytes"), 512 << 10);
    assert_null(strstr(text_at(result_of(STAT "true"), "counts/cycles-work/note"), "scaled"));
}

TEST(a_core_is_chosen_as_people_write_it) {
    static const char *const ways[] = {
        "tallyho stat --core 'Golden Cove' --cache-model l2=1M/8",
        "tallyho stat --cache-model l2=1M/8 --core GOLDEN_COVE",
        "tallyho stat --cache-model 'core = golden-cove l2=1M/8'",
        "TALLYHO_CORE=goldencove tallyho stat --cache-model l2=1M/8"};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        char command[256];
        snprintf(command, sizeof command, "%s -e cycles-work -o r.json true", ways[i]);
        json_t *result = result_of(command);
        assert_string_equal(text_at(result, "cache_model/core/name"), "golden-cove");
        assert_int_equal(number_at(result, "cache_model/l1d/bytes"), 48 << 10);
        assert_int_equal(number_at(result, "cache_model/l2/bytes"), 1 << 20);
    }
    assert_contains(shell_expecting(125, "tallyho stat --core zen9 true").err, "zen5");
}

TEST(this_machines_memory_is_measured_once) {
    const char *command = "XDG_CACHE_HOME=$PWD/cache TALLYHO_PEAK=auto tallyho stat -e "
                          "cycles-modelled -o r.json true";
    json_t *first = json_deep_copy(at(result_of(command), "cache_model/core"));
    assert_true(json_is_true(at(first, "measured")));
    assert_true(number_at(first, "memory_latency") >= number_at(first, "llc_latency"));
    assert_true(json_equal(first, at(result_of(command), "cache_model/core")));
    json_decref(first);
}

TEST(a_run_repeats_and_gates_need_the_same_core) {
    double first =
        count_in(result_of(STAT "core_scenes exits && cp r.json old.json"), "cycles-modelled");
    assert_near(count_in(result_of(STAT "core_scenes exits"), "cycles-modelled"), first, 0.002);
    shell_expecting(0, "tallyho diff --fail-over cycles-modelled=1%% old.json r.json");
    result_of("tallyho stat --core zen2 --cache-model llc=32M/16 -e @why -o r.json true");
    assert_contains(shell("tallyho diff --fail-over cycles-modelled=1%% old.json r.json 2>&1").out,
                    "the modelled cores differ");
}

TEST(each_function_gets_its_own_cycles) {
    json_t *result = result_of(EXACT "core_scenes chains");
    double longer = count_in(function_in(result, "long_chain"), "cycles-modelled");
    double shorter = count_in(function_in(result, "short_chain"), "cycles-modelled");
    assert_near(longer, 8000000.0 * TURN_CYCLES, 0.01);
    assert_near(shorter, 20000.0 * TURN_CYCLES, 0.3);
    assert_near(number_at(function_in(result, "both_chains"), "inclusive/cycles-modelled/value"),
                longer + shorter, 1e-4);
    assert_near(count_in(result, "cycles-modelled"),
                count_in(at(result, "profile/threads/0"), "cycles-modelled"), 1e-9);
}

TEST(toggles_and_children_count_their_own_parts) {
    assert_near(
        count_in(result_of(EXACT "--toggle 'short_chain*' core_scenes chains"), "cycles-modelled"),
        20000.0 * TURN_CYCLES, 0.3);
    assert_near(count_in(function_in(result_of(EXACT "core_scenes forks"), "long_chain"),
                         "cycles-modelled"),
                2 * 8000000.0 * TURN_CYCLES, 0.01);
}

TEST(traces_and_signals_keep_the_counts_exact) {
    double instructions = count_in(
        function_in(result_of("tallyho profile --exact -o r.json core_scenes exits"), "sift"),
        "instructions");
    json_t *calm = function_in(result_of(EXACT "core_scenes exits"), "sift");
    double cycles = count_in(calm, "cycles-modelled");
    assert_int_equal(count_in(calm, "instructions"), instructions);
    json_t *interrupted = function_in(result_of(EXACT "core_scenes signals"), "sift");
    assert_int_equal(count_in(interrupted, "instructions"), instructions);
    assert_near(count_in(interrupted, "cycles-modelled"), cycles, 0.05);
}

TEST(a_short_region_is_right_beside_a_long_one) {
    static const char *const ways[] = {
        STAT "core_scenes regions",
        "TALLYHO_EVENTS=@why TALLYHO_CORE=zen3 TALLYHO_OUTPUT=r.json core_scenes regions"};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        json_t *regions = at(result_of(ways[i]), "regions");
        assert_near(count_in(named(regions, "long"), "cycles-modelled"), 3 * 2e6 * TURN_CYCLES,
                    0.01);
        assert_near(count_in(named(regions, "short"), "cycles-modelled"), 3 * 5e3 * TURN_CYCLES,
                    0.05);
    }
}

TEST(huge_pages_spare_the_tlb) {
    need_translated_commands();
    if (shell("core_scenes huge-pages").status == 77)
        skip_because("the kernel has no transparent huge pages");
    double small = count_in(result_of(STAT "core_scenes small-pages"), "cycles-tlb");
    assert_true(small > 500000 * 10);
    assert_true(count_in(result_of(STAT "core_scenes huge-pages"), "cycles-tlb") < small / 10);
}

TEST(false_sharing_names_the_variable_and_both_writers) {
    json_t *result = result_of(EXACT "core_scenes neighbours"),
           *row = at(result, "profile/sharing/0");
    assert_true(count_in(result, "cycles-sharing") > count_in(result, "cycles-modelled") / 3);
    assert_string_equal(text_at(row, "waiter/variable"), "tallies");
    assert_contains(text_at(row, "waiter/function"), "count_up");
    assert_contains(text_at(row, "writer/function"), "count_up");
    assert_int_equal(number_at(row, "waiter/offset") + number_at(row, "writer/offset"), 8);
    result = result_of(EXACT "core_scenes apart");
    assert_true(count_in(result, "cycles-sharing") < count_in(result, "cycles-modelled") / 100);
}

TEST(stalls_are_a_share_of_the_models_cycles) {
    json_t *result =
        result_of("tallyho stat --core zen3 -e @load-stalls -o r.json core_scenes small-pages");
    assert_string_equal(text_at(result, "counts/cycles/source"), "modelled");
    assert_between(number_at(result, "metrics/load-stall-share/value"), 70, 100);
    result = result_of(
        "tallyho bench -r 1 --core zen3 -e @load-stalls -o r.json 'core_scenes small-pages'");
    assert_between(number_at(result, "benchmarks/0/metrics/load-stall-share/value"), 70, 100);
}

TEST(misses_that_were_prefetched_are_noted) {
    json_t *result = result_of("tallyho stat --core zen3 -e l1d-misses -o r.json "
                               "dd if=/dev/zero bs=4M count=4 conv=swab of=/dev/null");
    assert_contains(text_at(result, "counts/l1d-misses/note"), "prefetched");
    result = result_of("tallyho stat --core zen3 -e l1d-misses -o r.json core_scenes small-pages");
    assert_null(strstr(text_at(result, "counts/l1d-misses/note"), "prefetched"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_result_names_the_core_and_says_what_was_scaled),
        cmocka_unit_test(a_core_is_chosen_as_people_write_it),
        cmocka_unit_test(this_machines_memory_is_measured_once),
        cmocka_unit_test(a_run_repeats_and_gates_need_the_same_core),
        cmocka_unit_test(each_function_gets_its_own_cycles),
        cmocka_unit_test(toggles_and_children_count_their_own_parts),
        cmocka_unit_test(traces_and_signals_keep_the_counts_exact),
        cmocka_unit_test(a_short_region_is_right_beside_a_long_one),
        cmocka_unit_test(huge_pages_spare_the_tlb),
        retried_test(false_sharing_names_the_variable_and_both_writers),
        cmocka_unit_test(stalls_are_a_share_of_the_models_cycles),
        cmocka_unit_test(misses_that_were_prefetched_are_noted),
    };
    unsetenv("TALLYHO_CACHE_MODEL");
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
