/* `tallyho bench`: where its figures come from. */
#include "support/retry.h"
#include "support/sets.h"
#include "support/shell.h"
#include "support/spin.h"
#include "support/translation.h"

#include <sched.h>
#include <unistd.h>

static json_t *bench(const char *arguments) {
    shell_expecting(0, "tallyho bench -o r.json %s", arguments);
    return load_result("r.json");
}

static double rise(json_t *result, const char *path) {
    return number_atf(result, "benchmarks/1/%s", path) -
           number_atf(result, "benchmarks/0/%s", path);
}

TEST(memory_and_faults_are_the_commands_own) {
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer's own memory is in every process");
#endif
    json_t *result = bench("-r3 --pollute 64M 'bench_work hold 1' 'bench_work hold 17'");
    assert_between(number_at(result, "benchmarks/0/counts/max-rss/value"), 1 << 20, 8 << 20);
    assert_near(rise(result, "counts/max-rss/value"), 16 << 20, 0.1);
    assert_near(rise(result, "counts/page-faults/value"), (double)(16 << 20) / getpagesize(), 0.05);
}

TEST(time_is_the_commands_and_not_its_preparations) {
    json_t *result = bench("-r1 -w0 --prepare 'stat_work spin' --prepare '' true 'stat_work spin'");
    assert_between(number_at(result, "benchmarks/0/counts/cpu-time/value"), 1, 45e6);
    double cpu_ns = number_at(result, "benchmarks/1/counts/cpu-time/value");
    assert_true(cpu_ns > 49e6);
    assert_true(number_at(result, "benchmarks/1/counts/wall-time/value") > 0.9 * cpu_ns);
}

TEST(a_missing_count_has_its_reason) {
    json_t *result = bench("-r2 -e load-bytes true");
    assert_true(json_is_null(at(result, "benchmarks/0/counts/load-bytes/value")));
    assert_contains(text_at(result, "benchmarks/0/counts/load-bytes/reason"), "turned off");
}

TEST(translated_counts_are_exact_and_times_stay_native) {
    need_translated_commands();
    json_t *result = bench("-r5 --translate always -e instructions,cycles:uk "
                           "'bench_work loop 1000000' 'bench_work loop 1020000'");
    assert_int_equal(json_array_size(at(result, "benchmarks/0/runs")), 5);
    assert_string_equal(text_at(result, "benchmarks/0/counts/instructions/source"), "translated");
    assert_near(rise(result, "counts/instructions/value"), 20000 * SPIN_INSTRUCTIONS, 1e-3);
    assert_string_equal(text_at(result, "benchmarks/1/comparison/instructions/verdict"), "more");
    assert_int_equal(number_at(result, "benchmarks/0/statistics/wall-time/runs"), 5);
    assert_int_equal(number_at(result, "benchmarks/0/statistics/cycles:uk/runs"), 5);
    assert_lacks(shell("cat r.json").out, "under_translation");
}

TEST(only_translated_runs_have_fixed_addresses_unless_asked) {
    need_translated_commands();
    static const char line[] = "tallyho bench -r1 -w0 --translate always --show-output %s "
                               "'cat /proc/self/personality'";
    struct outcome outcome = shell_expecting(0, line, "");
    if (strstr(outcome.err, "seccomp"))
        skip_because("a seccomp filter denies fixing addresses");
    assert_string_equal(outcome.out, "00000000\n00040000\n");
    assert_string_equal(shell_expecting(0, line, "--aslr on").out, "00000000\n00000000\n");
    assert_string_equal(shell_expecting(0, line, "--aslr off").out, "00040000\n00040000\n");
}

TEST(translated_runs_are_pinned_too) {
    need_translated_commands();
    struct outcome outcome = shell_expecting(
        0, "tallyho bench -r1 -w0 --translate always --show-output --cpu %d 'bench_work cpus'",
        sched_getcpu());
    assert_int_equal(occurrences(outcome.out, "priority"), 2);
    assert_int_equal(occurrences(outcome.out, "cpu "), 2);
}

TEST(a_chosen_cache_model_is_used_and_recorded) {
    need_translated_commands();
    json_t *result = bench("-r2 --translate auto -e l1d-misses --cache-model l1d=8K/2 true");
    assert_string_equal(text_at(result, "benchmarks/0/counts/l1d-misses/source"), "modelled");
    assert_int_equal(number_at(result, "cache_model/l1d/bytes"), 8192);
}

TEST(regions_are_compared_and_print_no_tables_of_their_own) {
    struct outcome outcome = shell_expecting(
        0, "tallyho bench -r3 -e page-faults --show-output -o r.json --prepare "
           "'bench_work regions 2' 'bench_work regions 2' 'bench_work regions 9000'");
    assert_true(strncmp(outcome.err, "\ntallyho: 2 benchmarks", 22) == 0);
    json_t *result = load_result("r.json");
    assert_int_equal(number_at(result, "benchmarks/0/regions/spin/calls"), 2);
    assert_int_equal(number_at(result, "benchmarks/1/regions/spin/statistics/wall-time/runs"), 3);
    assert_int_equal(number_at(result, "benchmarks/1/regions/spin/statistics/page-faults/runs"), 3);
    assert_non_null(at(result, "benchmarks/1/regions/spin/comparison/wall-time/ratio"));
}

TEST(regions_count_in_translated_runs_and_do_not_slow_timed_ones) {
    need_translated_commands();
    shell_expecting(0, "TALLYHO_TRANSLATE=always tallyho bench -r4 -e loads -o r.json "
                       "'bench_work own 100000' 'bench_work own 102000'");
    json_t *result = load_result("r.json");
    assert_near(rise(result, "regions/spin/counts/instructions/value"), 2000 * SPIN_INSTRUCTIONS,
                1e-3);
    assert_string_equal(text_at(result, "benchmarks/0/regions/spin/counts/loads/source"),
                        "translated");
    assert_lacks(shell("cat r.json").out, "under_translation");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_and_faults_are_the_commands_own),
        retried_test(time_is_the_commands_and_not_its_preparations),
        cmocka_unit_test(a_missing_count_has_its_reason),
        cmocka_unit_test(translated_counts_are_exact_and_times_stay_native),
        cmocka_unit_test(only_translated_runs_have_fixed_addresses_unless_asked),
        cmocka_unit_test(translated_runs_are_pinned_too),
        cmocka_unit_test(a_chosen_cache_model_is_used_and_recorded),
        cmocka_unit_test(regions_are_compared_and_print_no_tables_of_their_own),
        cmocka_unit_test(regions_count_in_translated_runs_and_do_not_slow_timed_ones),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
