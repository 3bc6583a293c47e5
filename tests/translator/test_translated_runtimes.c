/* Every kind of program under `tallyho stat`. An argument makes them run so many times longer,
 * and under the models as well. */
#include "support/java.h"
#include "support/stepping.h"
#include "support/tallies.h"

#ifdef __x86_64__
static void build_small(const char *compiler, const char *options) {
    need_program(compiler);
    need_fixed_addresses();
    shell_expecting(0, "%s %s -o small " SOURCES "small.c", compiler, options);
}

static void assert_small_is_exact(const char *compiler, const char *options) {
    build_small(compiler, options);
    assert_counted_as_stepped((const char *[]){"./small", NULL});
}

TEST(static_programs_are_counted_from_their_first_instruction) {
    assert_small_is_exact("gcc", "-static");
    assert_small_is_exact("gcc", "-static-pie");
}

TEST(musl_programs_are_too) {
    assert_small_is_exact("musl-gcc", "");
    assert_counted_as_stepped((const char *[]){"/lib/ld-musl-x86_64.so.1", "./small", NULL});
    assert_small_is_exact("musl-gcc", "-static");
}

TEST(scripts_and_children_with_no_environment_are_too) {
    build_small("musl-gcc", "");
    shell_expecting(0, "echo '#!./small -x' > inner; echo '#! ./inner' > outer; chmod +x *er");
    assert_counted_as_stepped((const char *[]){"./outer", NULL});
    assert_counted_as_stepped((const char *[]){"./small", "/proc/self/cwd/outer", NULL});
}

/* The output must be the native one, but for its last line, which is a tally of `event`. A runtime
 * may add up to `slack` of its own. */
static void assert_native_and_tallied(const char *way, const char *command, const char *event,
                                      double slack) {
    const char *output = shell_expecting(0, TIMED "%s", command).out;
    char *native = strndup(output, (size_t)(last_line(output) - output));
    output = shell_expecting(0, TIMED "%s%s", way, command).out;
    double tally = strtod(last_line(output), NULL);
    assert_true(*native && tally > 0);
    assert_int_equal(last_line(output) - output, strlen(native));
    assert_memory_equal(output, native, strlen(native));
    assert_between(count_of(event), tally, tally + slack * length_factor);
    free(native);
}

/* The command ends in a size. */
static void assert_runtime(const char *start, const char *event, double slack) {
    char command[512];
    snprintf(command, sizeof command, "%s %d", start, 2 * length_factor);
    assert_native_and_tallied(COUNTED, command, event, slack);
    if (length_factor > 1)
        assert_native_and_tallied(MODELLED, command, event, slack);
}

TEST(go_with_preemption_and_collections) {
    need_program("go");
    shell_expecting(0, "CGO_ENABLED=0 GOCACHE=\"$PWD/go\" go build -o work " SOURCES "work.go");
    assert_runtime("./work", "flops-single", 0);
}

TEST(rust_with_threads_and_unwinding) {
    need_program("rustc");
    shell_expecting(0, "rustc -O -o work " SOURCES "work.rs");
    assert_runtime("./work", "flops-single", 0);
}

TEST(node_with_deoptimisation_and_webassembly) {
    need_program("node");
    assert_runtime("node " SOURCES "work.js", "flops-single", 1000);
}

/* Its interpreter also counts a loop's turns in a double, until the loop is compiled. */
TEST(luajit_with_side_traces_and_flushes) {
    need_program("luajit");
    assert_runtime("luajit " SOURCES "work.lua", "flops-double", 20000);
}

static double instructions_to_match(int lines) {
    shell_expecting(0, "yes 'ab12 cd345 ef6789' | head -n %d > lines", lines);
    assert_string_equal(
        shell_expecting(1, TIMED COUNTED "env LC_ALL=C grep -cP '(\\d)\\w+ \\1' lines").out, "0\n");
    return count_of("instructions");
}

/* Each line takes the same instructions, as long as all fit in grep's first read. */
TEST(pcre2s_compiled_patterns) {
    need_plain_stage();
    need_fixed_addresses();
    if (shell("echo a | grep -P a").status != 0)
        skip_because("this grep has no PCRE");
    double few = instructions_to_match(320), more = instructions_to_match(640);
    assert_true(more > few + 320 * 50);
    assert_near(instructions_to_match(1600) - few, 4 * (more - few), 0.001);
}

static void assert_hotspot(const char *way, const char *options, int calls) {
    char command[512];
    need_plain_stage();
    need_java();
    snprintf(command, sizeof command, JVM "-XX:-UsePerfData %s -cp \"$CLASSES\" Churn %d %d",
             options, length_factor, calls);
    assert_native_and_tallied(way, command, "flops-single", 20000);
}

TEST(hotspots_interpreter) {
    assert_hotspot(COUNTED, "-Xint -XX:+UseSerialGC", 100000);
}

TEST(hotspots_compilers_with_patching_faults_and_safepoints) {
    assert_hotspot(COUNTED, "-XX:TieredStopAtLevel=1 -XX:+UseParallelGC", 1000000);
    assert_hotspot(COUNTED, "-XX:-TieredCompilation -XX:+UseG1GC", 1000000);
    if (length_factor > 1)
        assert_hotspot(MODELLED, "", 200000);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(static_programs_are_counted_from_their_first_instruction),
        cmocka_unit_test(musl_programs_are_too),
        cmocka_unit_test(scripts_and_children_with_no_environment_are_too),
        cmocka_unit_test(go_with_preemption_and_collections),
        cmocka_unit_test(rust_with_threads_and_unwinding),
        cmocka_unit_test(node_with_deoptimisation_and_webassembly),
        cmocka_unit_test(luajit_with_side_traces_and_flushes),
        cmocka_unit_test(pcre2s_compiled_patterns),
        cmocka_unit_test(hotspots_interpreter),
        cmocka_unit_test(hotspots_compilers_with_patching_faults_and_safepoints),
    };
    read_length_factor(argc, argv);
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
#else
int main(void) {
    puts("skipped: translation is x86-64 only");
    return 77;
}
#endif
