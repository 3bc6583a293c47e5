/* `tallyho profile --exact`, and the views by thread, on a program whose source gives the counts.
 */
#include "base/common.h"
#include "support/profiling.h"
#include "support/translation.h"

#include <stdlib.h>

#define EXACT "tallyho profile --exact "

static double number_in(const char *text) {
    return strtod(text, NULL);
}

static const char *table_of(const char *arguments) {
    return squeezed(shell_expecting(0, EXACT "%s", arguments).err);
}

TEST(options_that_do_not_fit_are_refused_before_the_run) {
    static const char *const cases[][2] = {
        {"--exact --period 10", "leave out --period"},
        {"--exact -F 99", "leave out --period and -F"},
        {"--exact -g", "--by caller"},
        {"--exact --by stack", "keeps no stacks"},
        {"--exact --by data", "without --exact"},
        {"--exact --attribution plain", "leave out --attribution"},
        {"--exact -p $$", "already running"},
        {"--exact --translate never", "take a sampled profile"},
        {"--exact -e instructions,cpu-time", "cannot count cpu-time"},
        {"--exact --toggle ' '", "needs the name of a function"},
        {"--exact -e @dcache --sort loads", "l1d-misses, l1d-miss-rate, inclusive"},
        {"--exact --by line --sort inclusive", "give instructions, module or name"},
        {"--sort called", "give samples, inclusive, module or name"},
        {"--toggle main", "--toggle needs --exact"},
        {"--by operation", "--by operation needs --exact"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct outcome outcome = shell_expecting(
            125, "unset TALLYHO_TRANSLATE; tallyho profile %s -- echo ran", cases[i][0]);
        assert_contains(outcome.err, cases[i][1]);
        assert_string_equal(outcome.out, "");
    }
}

/* The sum of a CSV list's lines for an event. */
static double listed(const char *by, const char *section, const char *event) {
    return number_in(
        shell_expecting(0,
                        "tallyho report -f csv --by %s r.json | awk -F, '$1 == \"profile-%s\" "
                        "&& $5 == \"%s\" { sum += $6 } END { printf \"%%.0f\", sum }'",
                        by, section, event)
            .out);
}

TEST(every_view_adds_up_to_the_totals_of_stat) {
    static const char *const views[][2] = {{"function", "function"}, {"inlined", "source-function"},
                                           {"line", "line"},         {"address", "address"},
                                           {"module", "module"},     {"thread", "thread"},
                                           {"process", "process"},   {"operation", "operation"}};
    need_translated_commands();
    shell_expecting(0, "tallyho stat --translate always -e instructions,@vector -o s.json "
                       "exact_scenes && " EXACT
                       "-e instructions,@vector,@flops -o r.json exact_scenes");
    double instructions = number_at(load_result("s.json"), "counts/instructions/value");
    double flop_instructions = number_at(load_result("s.json"), "counts/flop-instructions/value");
    json_t *result = load_result("r.json");
    assert_int_equal(number_at(result, "counts/instructions/value"), instructions);
    assert_int_equal(number_at(result, "profile/functions/leaf/calls"), 3000);
    assert_int_equal(number_at(result, "profile/functions/mixed/counts/flops/value"), 5000);
    for (size_t i = 0; i < LENGTH(views); i++)
        assert_int_equal(listed(views[i][0], views[i][1], "instructions"), instructions);
    assert_int_equal(
        number_in(shell_expecting(0, "tallyho report -f csv --by operation r.json | awk -F, "
                                     "'$2 ~ /^float-/ { sum += $6 } END { print sum }'")
                      .out),
        flop_instructions);
    const char *csv = shell_expecting(0, "tallyho report -f csv r.json | grep ,mixed,").out;
    assert_contains(csv, "profile-function,mixed,,,vector-width,2.5,");
    shell_expecting(1, "tallyho report r.json | grep '.\\{101\\}'");
}

TEST(the_mix_tells_instructions_apart) {
    static const char *const single[] = {
        "stack",        "load",      "store",      "divide",  "multiply", "compare", "select",
        "float-scalar", "float-128", "vector-128", "convert", "atomic",   "nop",     "branch"};
    need_translated_commands();
    const char *table = table_of("--toggle mixed --by operation exact_scenes");
    for (size_t i = 0; i < LENGTH(single); i++) {
        char row[64];
        snprintf(row, sizeof row, " 1,000 %s\n", single[i]);
        assert_contains(table, row);
    }
    assert_contains(table, " 3,000 integer\n");
    assert_contains(table, " 2,001 move\n");
    assert_contains(table, " 1 return\n");
    assert_contains(table, " 19,002 total\n");
}

TEST(toggles_take_wildcards_and_one_that_misses_is_named) {
    need_translated_commands();
    const char *table = table_of("--toggle 'branch_[o]*' --toggle 'no*such' exact_scenes");
    assert_contains(table, "only inside branch_[o]*, no*such\n");
    assert_contains(table, " 1,000 exact_scenes leaf\n");
    assert_contains(table, "matches \"no*such\"");
    assert_lacks(table, "branch_two");
    table = table_of("--toggle nothing exact_scenes");
    assert_contains(table, "nothing was counted");
    assert_contains(table, "matches \"nothing\"");
}

TEST(code_is_shown_with_its_events_and_calls) {
    need_translated_commands();
    const char *table =
        table_of("-e instructions,stores --toggle 'branch*' --annotate branch_two exact_scenes");
    assert_contains(table, " instructions stores in callees calls made line ");
    assert_contains(table, " <leaf>\n");
    write_file("table", table, strlen(table));
    shell_expecting(0, "grep -E ' 2,000 [0-9]+ leaf\\(\\);$' table");
    table = table_of("--by caller --annotate leaf --toggle 'branch*' exact_scenes");
    assert_contains(table, " 2,000 exact_scenes from branch_two\n");
    assert_contains(table, " 1,000 exact_scenes from branch_one\n");
}

TEST(a_killed_program_keeps_its_profile) {
    need_translated_commands();
    const char *table =
        squeezed(shell_expecting(137, EXACT "--sort called --top 1 exact_scenes die").err);
    assert_contains(table, "killed by SIGKILL");
    assert_contains(table, " 3,000 exact_scenes leaf\n");
}

/* `unit` is how much of the event the child causes by its work. The second thread causes thrice
 * that.
 */
static void check_tasks(const char *options, const char *event, double unit) {
    static const char format[] =
        "tallyho profile %s --by %s -o r.csv exact_scenes tasks && awk -F, "
        "'$2 == \"%s\" && $5 == \"%s\" { sum += $6 } END { print sum }' r.csv";
    assert_between(number_in(shell_expecting(0, format, options, "thread", "second", event).out),
                   3 * unit, 4 * unit);
    assert_between(number_in(shell_expecting(0, format, options, "process", "child", event).out),
                   unit, 2 * unit);
    assert_string_equal(shell_expecting(0, "grep ^profile-process, r.csv | cut -d, -f2 | sort").out,
                        "child\nexact_scenes\n");
    shell_expecting(1, "grep 'no thread' r.csv");
}

TEST(an_exact_profile_has_threads_and_processes) {
    need_translated_commands();
    check_tasks("--exact -e stores", "stores", 300 * 64);
}

TEST(so_have_translated_samples) {
    need_translated_commands();
    check_tasks("--translate always -e stores --period 65", "samples", 295);
}

TEST(so_have_the_kernels_samples) {
    need_sampling();
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer's runtime takes page faults of its own");
#endif
    check_tasks("-e page-faults --period 1", "samples", 300);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_that_do_not_fit_are_refused_before_the_run),
        cmocka_unit_test(every_view_adds_up_to_the_totals_of_stat),
        cmocka_unit_test(the_mix_tells_instructions_apart),
        cmocka_unit_test(toggles_take_wildcards_and_one_that_misses_is_named),
        cmocka_unit_test(code_is_shown_with_its_events_and_calls),
        cmocka_unit_test(a_killed_program_keeps_its_profile),
        cmocka_unit_test(an_exact_profile_has_threads_and_processes),
        cmocka_unit_test(so_have_translated_samples),
        cmocka_unit_test(so_have_the_kernels_samples),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
