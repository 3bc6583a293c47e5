/* `tallyho bench` with hyperfine's options, held against hyperfine itself. */
#include "base/common.h"
#include "support/sets.h"
#include "support/shell.h"

#include <math.h>
#include <stdlib.h>

static void need_hyperfine(void) {
    if (shell("command -v hyperfine").status != 0)
        skip_because("hyperfine is not installed");
}

/* `look` prints what the two must agree on. */
static void assert_as_hyperfine(const char *arguments, const char *look) {
    shell_expecting(0, "rm -f log out; hyperfine %s && { %s; } >theirs", arguments, look);
    shell_expecting(0, "rm -f log out; tallyho bench -w0 %s && { %s; } >ours", arguments, look);
    struct outcome outcome = shell("test -s theirs && diff theirs ours");
    if (outcome.status != 0)
        fail_msg("with %s:\n%s", arguments, outcome.out);
}

TEST(hooks_run_in_hyperfines_order) {
    need_hyperfine();
    assert_as_hyperfine("-r2 -S sh -L v 1,2 -s 'echo s{v} >>log' -c 'echo c{v} >>log' "
                        "-p 'echo p{v} >>log' 'echo a{v} >>log' 'echo b{v} >>log'",
                        "cat log");
    assert_as_hyperfine("-r1 --shell sh -L v 1,2 -s true -p 'echo x >>log' -p 'echo y >>log' "
                        "'echo {v} >>log'",
                        "cat log");
}

TEST(parameters_give_hyperfines_commands) {
    static const char *const cases[] = {
        "-N -L b 1,2 -L a 'x y,z\\,w, v,u\\\\t,' 'true {a} {b}' 'true \"{a}\"'",
        "-N -L program 'true -x,sleep 0' '{program}'",
        "-N 'test *.c$x = \\*.c\\$x'",
        "-N -P n 1 3 -n 'size {n}' 'true {n}'",
        "-N -L n 1,2 --command-name one --command-name two 'true {n}'",
        "-N -D 0.25 -P x 0 1 'true {x}'",
        "-N 'true {x}' --parameter-scan x 0.3 0.7 --parameter-step-size 0.2",
        "--shell=default -P n 1 2 'test $((2 * {n})) -gt 1'",
        "--shell=none --output null --parameter-list unused a,b true",
    };
    need_hyperfine();
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char arguments[256];
        snprintf(arguments, sizeof arguments, "-r1 --export-csv out %s", cases[i]);
        assert_as_hyperfine(arguments, "sed -E 's/(,[0-9.]+){7}/,TIMES/' out");
    }
    shell_expecting(1, "test -e null");
}

TEST(exports_have_hyperfines_shapes) {
    const char *commands = "-N -i -L a 'x|y' 'true {a}' 'sh -c \"sleep 0.1; exit 3\" {a}'";
    char arguments[256];
    need_hyperfine();
    for (int runs = 1; runs <= 2; runs++) {
        snprintf(arguments, sizeof arguments, "-r%d --export-json out %s", runs, commands);
        assert_as_hyperfine(arguments, "jq 'del(.results[].memory_usage_byte) | .results[] |= "
                                       "((.mean, .stddev, .median, .user, .system, .min, .max, "
                                       ".times[]) |= type)' out");
    }
    assert_as_hyperfine("-r2 -N -u second --export-markdown out 'true \"a|b\"'",
                        "sed 's/[0-9]/0/g' out");
}

TEST(exported_figures_are_those_of_the_runs) {
    shell_expecting(0, "tallyho bench -r4 -o r.json --export-json h.json --export-csv h.csv "
                       "--export-markdown h.md true 'sleep 0.01'");
    double times[4], sum = 0, squares = 0, least = INFINITY, most = 0;
    for (int i = 0; i < 4; i++) {
        times[i] =
            number_atf(load_result("r.json"), "benchmarks/1/runs/%d/counts/wall-time/value", i) /
            1e9;
        sum += times[i], least = fmin(least, times[i]), most = fmax(most, times[i]);
        squares += times[i] * times[i];
    }
    json_t *row = at(load_result("h.json"), "results/1");
    for (int i = 0; i < 4; i++)
        assert_near(number_atf(row, "times/%d", i), times[i], 1e-9);
    assert_near(number_at(row, "mean"), sum / 4, 1e-9);
    assert_near(number_at(row, "stddev"), sqrt((squares - sum * sum / 4) / 3), 1e-4);
    assert_near(number_at(row, "median"), (sum - least - most) / 2, 1e-9);
    assert_near(number_at(row, "min"), least, 1e-9);
    assert_near(number_at(row, "max"), most, 1e-9);
    assert_between(number_at(row, "user") + number_at(row, "system"), 1e-5, sum / 4);
    assert_near(atof(shell("sed -n 3p h.csv | cut -d, -f2").out), sum / 4, 1e-6);
    assert_between(atof(shell("sed -n 4p h.md | cut -d'|' -f3").out), sum * 250 - 0.051,
                   sum * 250 + 0.051);
}

TEST(a_name_stays_text_in_exports) {
    shell_expecting(0, "tallyho bench -r1 -L o -O2 -n '=f(`x`)' --export-csv h.csv "
                       "--export-markdown h.md 'true {o}'");
    assert_contains(shell("cat h.csv").out, "\n'=f(`x`),");
    assert_contains(shell("cat h.csv").out, ",-O2\n");
    assert_contains(shell("cat h.md").out, "| `` =f(`x`) (o = -O2) `` |");
}

TEST(runs_after_a_setup_are_not_compared_as_pairs) {
    shell_expecting(0, "tallyho bench -r3 --setup true -o r.json true 'true 2'");
    assert_int_equal(json_array_size(at(load_result("r.json"), "benchmarks/1/runs")), 3);
    assert_null(at(load_result("r.json"), "benchmarks/1/runs/0/round"));
}

TEST(a_failing_hook_loses_no_runs) {
    struct outcome outcome = shell_expecting(4, "tallyho bench -r2 --export-json h.json -L n 0,4 "
                                                "-s 'echo why >&2; (exit {n})' true");
    assert_contains(outcome.err, "why\n");
    assert_contains(outcome.err, "the set-up");
    assert_int_equal(json_array_size(at(load_result("h.json"), "results")), 1);
    assert_contains(shell_expecting(1, "tallyho bench -r2 -c false true").err, "wall-time");
}

TEST(the_number_of_runs_stays_within_its_bounds) {
    shell_expecting(0, "tallyho bench -m 14 --precision 90%% --budget 1ms -o r.json true");
    assert_int_equal(json_array_size(at(load_result("r.json"), "benchmarks/0/runs")), 14);
    shell_expecting(0, "tallyho bench -M 3 -o r.json true");
    assert_int_equal(json_array_size(at(load_result("r.json"), "benchmarks/0/runs")), 3);
}

TEST(mistakes_are_named) {
    static const char *const cases[][2] = {
        {"true -L a", "needs NAME A,B"},
        {"-P n 1 x true", "needs numbers"},
        {"-P n 3 1 true", "does not rise"},
        {"-D 2 true", "step of -P"},
        {"-m 5 -M 2 true", "--min-runs is more"},
        {"-N -p 'a | b' true", "a pipe"},
        {"--output pipe true", "--stdout"},
        {"--export-csv no/x true", "no/x"},
        {"--export-csv x --export-json x true", "two outputs"},
        {"--conclude true true", "--prepare"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_contains(shell_expecting(125, "tallyho bench %s", cases[i][0]).err, cases[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hooks_run_in_hyperfines_order),
        cmocka_unit_test(parameters_give_hyperfines_commands),
        cmocka_unit_test(exports_have_hyperfines_shapes),
        cmocka_unit_test(exported_figures_are_those_of_the_runs),
        cmocka_unit_test(a_name_stays_text_in_exports),
        cmocka_unit_test(runs_after_a_setup_are_not_compared_as_pairs),
        cmocka_unit_test(a_failing_hook_loses_no_runs),
        cmocka_unit_test(the_number_of_runs_stays_within_its_bounds),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
