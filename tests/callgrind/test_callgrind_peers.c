/* `tallyho callgrind` beside the real Callgrind, and under the programs that use that. */
#include "callgrind/profiles.h"

#define CACHES "--I1=32768,8,64 --D1=32768,8,64 --LL=524288,16,64 "

static json_t *ours, *theirs;

static void load_both(const char *suffix) {
    char path[32];
    json_decref(ours);
    json_decref(theirs);
    snprintf(path, sizeof path, "ours%s", suffix);
    ours = load_profile(path);
    snprintf(path, sizeof path, "theirs%s", suffix);
    theirs = load_profile(path);
}

static void run_both(const char *arguments) {
    need_scenes();
    if (shell("valgrind -q --tool=none callgrind_scenes ask").status != 0)
        skip_because("there is no Valgrind that works here");
    shell_expecting(0, "valgrind --tool=callgrind --callgrind-out-file=theirs %s", arguments);
    shell_expecting(0, "tallyho-valgrind --tool=callgrind --callgrind-out-file=ours %s", arguments);
    load_both("");
}

static void assert_alike(const char *function, const char *event, double share, double slack) {
    double our = cost_in(ours, function, event), their = cost_in(theirs, function, event);
    if (__builtin_fabs(our - their) > their * share + slack)
        fail_msg("%s has %.0f %s, and Callgrind's %.0f", function, our, event, their);
}

static void the_simulations_are_callgrinds(void **state) {
    (void)state;
    static const char *const functions[] = {"part_reads",     "part_updates", "part_atomics",
                                            "part_swaps",     "part_strings", "part_branches",
                                            "part_straddles", "part_one"};
    static const char *const counted[] = {"calls", "Ir", "Dr", "Dw", "Bc", "Bi", "inclusive Ir"};
    static const char *const missed[] = {"I1mr", "D1mr", "D1mw", "ILmr", "DLmr", "DLmw"};
    run_both(CACHES "--branch-sim=yes callgrind_scenes simulate");
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        assert_true(cost_in(theirs, functions[i], "Ir") > 10000);
        for (size_t j = 0; j < sizeof counted / sizeof *counted; j++)
            assert_alike(functions[i], counted[j], 0, 0);
        for (size_t j = 0; j < sizeof missed / sizeof *missed; j++)
            assert_alike(functions[i], missed[j], 0, 4); /* the stacks lie differently */
    }
    assert_alike("part_branches", "Bcm", 0.01, 0);
    assert_alike("part_branches", "Bim", 0, 1);
}

static void toggles_flip_as_in_callgrind(void **state) {
    (void)state;
    static const char *const runs[] = {
        "--toggle-collect=part_outer --toggle-collect=part_inner callgrind_scenes nest",
        "--toggle-collect=part_inner --collect-atstart=yes callgrind_scenes nest",
        "'--toggle-collect=part_rec?rs*' callgrind_scenes nest",
    };
    static const char *const functions[] = {"part_one",   "part_two",   "part_three",
                                            "part_outer", "part_inner", "part_recursive"};
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++) {
        run_both(runs[i]);
        assert_true(cost_in(theirs, "part_one", "Ir") > 0);
        for (size_t j = 0; j < sizeof functions / sizeof *functions; j++)
            assert_alike(functions[j], "Ir", 0, 0);
    }
}

static void libraries_see_valgrinds_cpu(void **state) {
    (void)state;
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2"))
        skip_because("without AVX2, Valgrind shows an older CPU and tallyho the real one");
#endif
    run_both("--toggle-collect=copy callgrind_scenes copy");
    assert_true(cost_in(theirs, "totals", "Ir") > 1e6);
    assert_alike("totals", "Ir", 0.001, 0);
    const char *cpu = strdupa(shell("valgrind -q --tool=none callgrind_scenes cpu").out);
    assert_string_equal(shell("tallyho callgrind -q callgrind_scenes cpu").out, cpu);
}

/* Perl exports the functions of its operators. Others depend on the heap, which Valgrind changes by
 * adding to the environment. */
static void a_real_program_has_callgrinds_calls_and_instructions(void **state) {
    (void)state;
    static const char script[] =
        "my %h; $h{$_ % 97} .= sprintf '%x', $_ for 1..3000;\n"
        "eval { s/(a+)b/\\U$1/g, die } for sort { length $a <=> length $b } values %h;\n";
    setenv("PERL_HASH_SEED", "0", 1);
    write_file("script.pl", script, sizeof script - 1);
    run_both("--zero-before=perl_run --dump-after=perl_run perl script.pl");
    load_both(".1");
    const char *function;
    json_t *costs;
    size_t compared = 0;
    json_object_foreach (theirs, function, costs) {
        if (strncmp(function, "Perl_pp_", 8) != 0 || cost_in(theirs, function, "calls") < 50)
            continue;
        assert_alike(function, "calls", 0, 0);
        assert_alike(function, "Ir", 0.001, 0);
        compared++;
    }
    assert_true(compared > 10);
    assert_alike("totals", "Ir", 0.01, 0);
}

static void callgrind_annotate_reads_the_file(void **state) {
    (void)state;
    need_scenes();
    if (shell("command -v callgrind_annotate").status != 0)
        skip_because("callgrind_annotate is not installed");
    shell_expecting(0, "tallyho callgrind --callgrind-out-file=ours --cache-sim=yes "
                       "--toggle-collect=part_outer callgrind_scenes nest");
    struct outcome outcome =
        shell_expecting(0, "callgrind_annotate --inclusive=yes --tree=calling --show=Ir ours");
    assert_string_equal(outcome.err, "");
    assert_contains(outcome.out, "Profiled target:  callgrind_scenes nest (PID ");
    assert_contains(outcome.out, ":part_three (3x)");
    assert_contains(squeezed(outcome.out), "\n9,000 (");
}

/* The options are those of CodSpeed's runner, which is not used, so nothing is uploaded. */
static void codspeeds_harness_gets_a_part_for_each_benchmark(void **state) {
    (void)state;
    static const char script[] = "const {InstrumentHooks: hooks} = require('@codspeed/core');\n"
                                 "if (!hooks.isInstrumented()) process.exit(3);\n"
                                 "hooks.setIntegration('scenes', '1');\n"
                                 "for (const turns of [1e3, 2e4, 4e4]) {\n"
                                 "  hooks.startBenchmark();\n"
                                 "  for (let i = 0, sum = 0; i < turns; i++) sum += i;\n"
                                 "  hooks.stopBenchmark();\n"
                                 "  hooks.setExecutedBenchmark(process.pid, 'sum/' + turns);\n"
                                 "}\n";
    need_plain_stage();
    if (shell("cd \"${TALLYHO_TEST_HARNESS:?}\" && test -d node_modules/@codspeed/core").status)
        skip_because("@codspeed/core is not installed; `./dev test plain` does that, given npm");
    write_file("bench.js", script, sizeof script - 1);
    shell_expecting(
        0, "NODE_PATH=\"$TALLYHO_TEST_HARNESS/node_modules\" CODSPEED_ENV=local "
           "CODSPEED_RUNNER_MODE=simulation tallyho-valgrind -q --trace-children=yes "
           "--cache-sim=yes " CACHES "--instr-atstart=no --collect-systime=nsec "
           "--read-inline-info=yes --tool=callgrind --compress-strings=no --combine-dumps=yes "
           "--dump-line=no '--trace-children-skip=*esbuild' --callgrind-out-file=%%p.out "
           "--log-file=valgrind.%%p.log node --no-opt --no-sparkplug --predictable bench.js");
    assert_string_equal(shell("sed -n 's/^desc: Trigger: //p' *.out").out,
                        "Client Request: Metadata: scenes 1\nClient Request: sum/1000\n"
                        "Client Request: sum/20000\nClient Request: sum/40000\n"
                        "Program termination\n");
    char *totals = (char *)shell("awk '/^totals:/ { print $2 }' *.out").out;
    double instructions[5];
    for (size_t i = 0; i < 5; i++)
        instructions[i] = strtod(totals, &totals);
    assert_near(instructions[0] + instructions[4], 0, 0);
    assert_near(instructions[3], 2 * instructions[2], 0.1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_simulations_are_callgrinds),
        cmocka_unit_test(toggles_flip_as_in_callgrind),
        cmocka_unit_test(libraries_see_valgrinds_cpu),
        cmocka_unit_test(a_real_program_has_callgrinds_calls_and_instructions),
        cmocka_unit_test(callgrind_annotate_reads_the_file),
        cmocka_unit_test(codspeeds_harness_gets_a_part_for_each_benchmark),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
