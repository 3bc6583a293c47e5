/* Resource usage covers descendants that nobody waits for. The oracle is what they say of
 * themselves. Without perf_event a figure may be low, and must then be marked. */
#include "support/seccomp.h"
#include "support/shell.h"
#include "support/translation.h"

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#define STAT "tallyho stat -e user-time,cycles -o r.json"

struct usage {
    double cpu_ns, user_ns, faults, switches, peak_bytes;
};

static bool is_perf_denied;

static struct usage sum_of(const char *lines) {
    struct usage sum = {0}, one;
    for (int length; sscanf(lines, "%lf %lf %lf %lf %lf%n", &one.cpu_ns, &one.user_ns, &one.faults,
                            &one.switches, &one.peak_bytes, &length) == 5;
         lines += length)
        sum = (struct usage){sum.cpu_ns + one.cpu_ns, sum.user_ns + one.user_ns,
                             sum.faults + one.faults, sum.switches + one.switches, one.peak_bytes};
    assert_true(sum.cpu_ns > 0);
    return sum;
}

static int find_out_about_perf(void **state) {
    struct perf_event_attr attributes = {
        .size = sizeof attributes, .type = PERF_TYPE_SOFTWARE, .exclude_kernel = true};
    long counter = syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
    is_perf_denied = counter < 0;
    if (counter >= 0)
        close((int)counter);
    return enter_plain_scratch(state);
}

static void assert_whole_or_marked(json_t *figure, double least) {
    if (number_at(figure, "value") < least)
        assert_contains(text_at(figure, "note"), "may be too low");
}

static void check_counts(json_t *counts, struct usage own) {
    assert_whole_or_marked(at(counts, "cpu-time"), 0.9 * own.cpu_ns);
    assert_whole_or_marked(at(counts, "page-faults"), own.faults);
    assert_whole_or_marked(at(counts, "context-switches"), own.switches);
    assert_whole_or_marked(at(counts, "max-rss"), 0.9 * own.peak_bytes);
    if (is_perf_denied)
        return;
    assert_true(number_at(counts, "cpu-time/value") > 0.9 * own.cpu_ns);
    assert_true(number_at(counts, "page-faults/value") > 0.95 * own.faults);
}

static void check_stat(const char *options, const char *scenario) {
    struct outcome outcome = shell(STAT " %s unreaped_work %s", options, scenario);
    if (outcome.status == 77)
        skip_because("this user may not make a PID namespace");
    assert_int_equal(outcome.status, 0);
    struct usage own = sum_of(outcome.out);
    json_t *counts = at(load_result("r.json"), "counts");
    check_counts(counts, own);
    if (!strstr(json_string_value(at(counts, "user-time/note")) ?: "", "is an estimate"))
        assert_whole_or_marked(at(counts, "user-time"), own.user_ns / 4);
    assert_true(number_at(counts, "user-time/value") <= number_at(counts, "cpu-time/value"));
    if (strcmp(text_at(counts, "cycles/source"), "estimated") == 0)
        assert_whole_or_marked(at(counts, "cycles"), own.user_ns / 8);
}

static void children_that_the_kernel_reaps_are_counted(void **state) {
    (void)state;
    check_stat("", "ignoring");
    check_stat("", "not-waiting");
    check_stat("", "subreaper");
    check_stat("", "many-brief");
}

static void so_are_those_that_end_with_their_namespace(void **state) {
    (void)state;
    check_stat("", "namespace");
}

static void and_translated_ones(void **state) {
    (void)state;
    need_translated_commands();
    /* What a translated child says of itself includes the translator's faults and memory. */
    struct usage native = sum_of(shell_expecting(0, "unreaped_work ignoring").out);
    native.faults *= 0.95;
    native.cpu_ns = 150e6; /* the least that the child takes in any run */
    shell_expecting(0, STAT " --translate always -e instructions unreaped_work ignoring");
    check_counts(at(load_result("r.json"), "counts"), native);
    shell_expecting(0, STAT " --translate always -e instructions -r 1 unreaped_work ignoring");
    assert_true(number_at(load_result("r.json"), "counts/instructions/value") > 0);
}

static void intervals_add_up_to_it(void **state) {
    (void)state;
    check_stat("-I 20ms", "ignoring");
    json_t *result = load_result("r.json");
    double faults = 0;
    for (size_t i = 0; i < json_array_size(at(result, "series/0/time_ns")); i++)
        faults += number_atf(result, "series/0/counts/page-faults/values/%zu", i);
    assert_int_equal(faults, number_at(result, "counts/page-faults/value"));
}

static void bench_and_repeats_count_them(void **state) {
    (void)state;
    struct usage own = sum_of(shell_expecting(0, STAT " -r 1 unreaped_work ignoring").out);
    check_counts(at(load_result("r.json"), "counts"), own);
    own = sum_of(shell_expecting(
                     0, "tallyho bench -r 1 -w 0 --show-output -o r.json 'unreaped_work ignoring'")
                     .out);
    check_counts(at(load_result("r.json"), "benchmarks/0/counts"), own);
}

static void profile_counts_them(void **state) {
    (void)state;
    if (is_perf_denied)
        skip_because("perf_event is denied");
    struct usage own = sum_of(
        shell_expecting(0, "tallyho profile -e cpu-time -o r.json unreaped_work ignoring").out);
    check_counts(at(load_result("r.json"), "counts"), own);
}

static void children_that_are_reaped_count_once_and_unmarked(void **state) {
    (void)state;
    static const char *const scenarios[] = {"waiting", "zombie"};
    for (size_t i = 0; i < 2; i++) {
        struct outcome outcome = shell_expecting(0, STAT " unreaped_work %s", scenarios[i]);
        double faults = sum_of(outcome.out).faults;
        assert_lacks(outcome.err, "waited");
        assert_between(number_at(load_result("r.json"), "counts/page-faults/value"), faults,
                       faults * 1.5 + 4000);
    }
}

/* It comes last, since the filter stays. */
static void without_perf_event_low_figures_are_marked(void **state) {
    need_seccomp();
    filter_perf_event(SECCOMP_RET_ERRNO | EPERM);
    is_perf_denied = true;
    children_that_the_kernel_reaps_are_counted(state);
    children_that_are_reaped_count_once_and_unmarked(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(children_that_the_kernel_reaps_are_counted),
        cmocka_unit_test(so_are_those_that_end_with_their_namespace),
        cmocka_unit_test(and_translated_ones),
        cmocka_unit_test(intervals_add_up_to_it),
        cmocka_unit_test(bench_and_repeats_count_them),
        cmocka_unit_test(profile_counts_them),
        cmocka_unit_test(children_that_are_reaped_count_once_and_unmarked),
        cmocka_unit_test(without_perf_event_low_figures_are_marked),
    };
    return cmocka_run_group_tests(tests, find_out_about_perf, leave_scratch);
}
