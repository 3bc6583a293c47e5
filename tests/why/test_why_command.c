/* `tallyho why` on real commands. Nothing here depends on how long a run takes. */
#include "result/result.h"
#include "support/profiling.h"
#include "support/retry.h"
#include "support/seccomp.h"
#include "support/translation.h"
#include "why/findings.h"
#include "json/read.h"

#include <stdlib.h>

#define WHY "TALLYHO_PEAK=off tallyho why --core zen3 -o r.json "

static void need_both_runs(void) {
    need_sampling();
    need_translated_commands();
}

static void need_plain_kernels(void) {
    need_both_runs();
#ifdef TALLYHO_SANITIZED
    skip_because("the sanitizer's start-up outweighs the kernels");
#endif
}

static void set_value(struct th_result *result, struct th_figures *figures, const char *name,
                      struct th_number value) {
    th_figures_set(&result->arena, figures, (struct th_figure){name, .value = value});
}

/* The findings of a kernel, had the machine been idle, and just like the model. */
static void find_as_if_exact(const char *kind, struct th_result *result) {
    shell_expecting(0, WHY "why_kernels %s", kind);
    assert_int_equal(th_result_read("r.json", result), 0);
    assert_null(result->why->no_model);
    set_value(result, &result->counts, "cycles", th_value_in(result->counts, "cycles-modelled"));
    FOR_EACH (function, result->profile->functions)
        set_value(result, &function->counts, "cycles",
                  th_value_in(function->counts, "cycles-modelled"));
    result->why->times.count = result->why->findings.count = 0;
    set_value(result, &result->why->times, "program", th_whole(1000));
    result->why->cycles_per_sample = th_whole(1);
    assert_int_equal(th_why_add_findings(result), 0);
}

static const struct th_finding *finding_of(const struct th_result *result, const char *kind) {
    FOR_EACH (finding, result->why->findings)
        if (strcmp(finding->kind, kind) == 0)
            return finding;
    fail_msg("there is no %s finding; the first is \"%s\"", kind,
             result->why->findings.count ? result->why->findings.at->text : "");
    abort();
}

static const char *source_at(const struct th_result *result, const struct th_finding *finding) {
    uint64_t line = th_whole_of(finding->line);
    FOR_EACH (excerpt, result->profile->functions.at[th_whole_of(finding->function_index)].source)
        if (line >= excerpt->line && line < excerpt->line + excerpt->text.count)
            return excerpt->text.at[line - excerpt->line];
    return NULL;
}

static void each_kernel_gets_its_finding_at_its_line(void **state) {
    (void)state;
    static const char *const kernels[][3] = {
        {"chain", "in sum_in_turn", "wait on a chain of additions"},
        {"divider", "in take_remainders", "wait for integer divisions"},
        {"branch", "in toss_coins", "lost to mispredicted branches"},
        {"scalar", "in scale_singly", "one number at a time"},
        {"stride", "in walk_columns", "falls into few cache sets"},
        {"bandwidth", "in read_one_field", "a stream of data"},
        {"latency", "in follow_links", "one miss at a time"},
        {"allocator", "in borrow_often", "in the memory allocator"}};
    need_plain_kernels();
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        struct th_result result;
        find_as_if_exact(kernels[i][0], &result);
        const struct th_finding *finding = finding_of(&result, kernels[i][0]);
        assert_contains(finding->text, "why_kernels.c:");
        assert_contains(finding->text, kernels[i][1]);
        assert_contains(finding->text, kernels[i][2]);
        if (source_at(&result, finding)) /* another user may not be let in to read it */
            assert_contains(source_at(&result, finding), kernels[i][0]);
        th_result_close(&result);
    }
}

/* The model charges most of these cycles to the multiplication that needs the quotient. */
static void the_evidence_is_the_cause_and_not_what_waits_for_it(void **state) {
    (void)state;
    struct th_result result;
    need_plain_kernels();
    find_as_if_exact("quotients", &result);
    const struct th_finding *finding = finding_of(&result, "divider");
    assert_contains(finding->evidence, "`divsd ");
    assert_lacks(finding->text, "square roots");
    th_result_close(&result);
}

static void the_remedy_for_a_librarys_code_is_one_that_its_caller_has(void **state) {
    (void)state;
    struct th_result result;
    need_both_runs();
#ifdef TALLYHO_SANITIZED
    skip_because("the sanitizer has a strlen of its own");
#endif
    find_as_if_exact("library", &result);
    assert_true(result.why->findings.count > 0);
    assert_contains(result.why->findings.at->text, "in measure_often");
    assert_contains(result.why->findings.at->remedy, "call it less often");
    th_result_close(&result);
}

static void samples_in_a_stub_count_at_its_caller(void **state) {
    (void)state;
    struct th_result result;
    need_both_runs();
    shell_expecting(0, WHY "why_kernels stub");
    assert_int_equal(th_result_read("r.json", &result), 0);
    assert_null(TH_FIND(result.profile->functions, "htonl@plt"));
    uint64_t cycles = 0;
    FOR_EACH (function, result.profile->functions)
        cycles += th_whole_of(th_value_in(function->counts, "cycles"));
    assert_int_equal(cycles % th_whole_of(result.why->cycles_per_sample), 0);
    th_result_close(&result);
}

static void sharing_names_the_variable_and_both_writers(void **state) {
    (void)state;
    struct th_result result;
    need_plain_kernels();
    find_as_if_exact("sharing", &result);
    const struct th_finding *finding = finding_of(&result, "sharing");
    assert_string_equal(finding->variable, "neighbours");
    assert_contains(finding->text, "false sharing");
    assert_contains(finding->evidence, "neighbours+8");
    assert_contains(finding->evidence, "in count_hits");
    assert_contains(finding->evidence, "in count_misses");
    th_result_close(&result);
}

static void the_screen_fits_and_a_report_shows_it_again(void **state) {
    (void)state;
    need_both_runs();
    shell_expecting(0, WHY "why_kernels chain 2>screen");
    assert_contains(shell("head -n 1 screen").out, "twice");
    assert_string_equal(shell("tallyho report r.json >again; tail -n +3 screen | diff - again").out,
                        "");
    assert_string_equal(shell("awk 'length > 100 || NR > 50' screen").out, "");
    json_t *result = load_result("r.json");
    assert_string_equal(text_at(result, "cache_model/core/name"), "zen3");
    assert_between(number_at(result, "profile/functions/sum_in_turn/counts/instructions/value"),
                   1200000, 1200100);
    assert_contains(shell_expecting(0, "tallyho report --annotate sum_in_turn r.json").out,
                    "dependency");
    assert_contains(shell_expecting(0, "tallyho report -f csv r.json").out,
                    "why-function,sum_in_turn,,,cause,");
    shell_expecting(0, "for f in markdown html callgrind pprof folded; do tallyho report -f $f -o "
                       "out r.json || exit; done");
    shell_expecting(
        0,
        "for by in line address caller thread; do tallyho report -v --by $by r.json || exit; done");
}

/* Cold functions lose their lines, and nothing else. */
static void every_function_counts_as_in_an_exact_profile(void **state) {
    (void)state;
    need_both_runs();
    shell_expecting(0, WHY "--repeatable=v2 true 2>log && tallyho profile --exact --repeatable=v2 "
                           "-o e.json true 2>log");
    shell_expecting(0, "for r in r e; do for by in function operation; do tallyho report -f csv "
                       "--by $by $r.json; done |"
                       "grep -E '^profile-(function|operation),.*,(instructions|calls),[1-9]' | "
                       "sort >$r.csv; done");
    assert_string_equal(shell("diff r.csv e.csv; rm log").out, "");
    shell_expecting(0, "grep -q operation r.csv && grep -q function r.csv");
}

static void both_runs_get_the_input_and_the_output_comes_once(void **state) {
    (void)state;
    need_both_runs();
    const char *echo = "sh -c 'read word; echo $word; echo $word >>log'";
    assert_string_equal(shell_expecting(0, "echo piped | " WHY "%s | cat", echo).out, "piped\n");
    assert_string_equal(shell_expecting(0, "echo filed >in; " WHY "%s <in", echo).out, "filed\n");
    assert_string_equal(shell("cat log").out, "piped\npiped\nfiled\nfiled\n");
}

static void both_runs_start_as_a_plain_one_would(void **state) {
    (void)state;
    need_both_runs();
    const char *look =
        "awk '/^Sig(Blk|Ign)|open files/ {print >>\"seen\"}' /proc/self/status /proc/self/limits";
    shell_expecting(0,
                    "ulimit -Sn 200; %s; mv seen plain; " WHY "%s; cat plain plain | diff - seen",
                    look, look);
}

static void a_second_run_that_fails_leaves_the_measured_half(void **state) {
    (void)state;
    need_both_runs();
    const char *screen = shell_expecting(0, WHY "mkdir once").err;
    assert_contains(screen, "the two runs did different work: the first ended with status 0");
    assert_null(at(load_result("r.json"), "counts/cycles-modelled"));
}

static void the_status_is_the_commands(void **state) {
    (void)state;
    shell_expecting(3, WHY "sh -c 'exit 3'");
    assert_contains(shell_expecting(127, "tallyho why no-such-program").err, "no-such-program");
    assert_contains(shell_expecting(125, "tallyho why").err, "needs a command");
    assert_contains(shell_expecting(125, "tallyho why --core zen9 true").err, "zen5");
}

static void an_interrupted_run_is_not_repeated(void **state) {
    (void)state;
    shell_expecting(0, WHY "sh -c 'echo >>runs; kill $PPID'");
    assert_string_equal(shell("cat runs").out, "\n");
    assert_contains(text_at(load_result("r.json"), "why/no_model"), "interrupted");
}

static void without_translation_it_runs_once_and_says_why(void **state) {
    (void)state;
    const char *screen =
        shell_expecting(0, "TALLYHO_TRANSLATE=never " WHY "sh -c 'echo >>only'").err;
    assert_contains(screen, "only the measured half is here, since TALLYHO_TRANSLATE");
    assert_lacks(screen, "twice");
    assert_string_equal(shell("cat only").out, "\n");
}

static void a_repeatable_run_has_the_same_causes_each_time(void **state) {
    (void)state;
    need_both_runs();
    shell_expecting(0, WHY "--repeatable=v2 true");
    double cycles = number_at(load_result("r.json"), "counts/cycles-modelled/value");
    shell_expecting(0, WHY "--repeatable=v2 true");
    assert_near(number_at(load_result("r.json"), "counts/cycles-modelled/value"), cycles, 0);
    assert_string_equal(text_at(load_result("r.json"), "repeatable/cpu"), "x86-64-v2");
}

/* The filter stays, so this comes last. */
static void without_perf_event_the_model_stands_alone(void **state) {
    (void)state;
    need_translated_commands();
    need_seccomp();
    filter_perf_event(SECCOMP_RET_ERRNO | EPERM);
    assert_contains(shell_expecting(0, WHY "why_kernels divider").err, "no samples: ");
    json_t *result = load_result("r.json");
    assert_string_equal(text_at(result, "profile/functions/take_remainders/cause"), "divider");
    assert_null(at(result, "profile/functions/take_remainders/counts/cycles"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kernel_gets_its_finding_at_its_line),
        retried_test(sharing_names_the_variable_and_both_writers),
        cmocka_unit_test(the_remedy_for_a_librarys_code_is_one_that_its_caller_has),
        cmocka_unit_test(the_evidence_is_the_cause_and_not_what_waits_for_it),
        cmocka_unit_test(samples_in_a_stub_count_at_its_caller),
        cmocka_unit_test(the_screen_fits_and_a_report_shows_it_again),
        cmocka_unit_test(every_function_counts_as_in_an_exact_profile),
        cmocka_unit_test(both_runs_get_the_input_and_the_output_comes_once),
        cmocka_unit_test(both_runs_start_as_a_plain_one_would),
        cmocka_unit_test(a_second_run_that_fails_leaves_the_measured_half),
        cmocka_unit_test(the_status_is_the_commands),
        cmocka_unit_test(an_interrupted_run_is_not_repeated),
        cmocka_unit_test(without_translation_it_runs_once_and_says_why),
        cmocka_unit_test(a_repeatable_run_has_the_same_causes_each_time),
        cmocka_unit_test(without_perf_event_the_model_stands_alone),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
