/* What the translator cannot follow runs natively, with the reason. What only seems so is counted.
 */
#include "support/seccomp.h"
#include "support/sets.h"
#include "support/stepping.h"
#include "support/tallies.h"

#ifdef __x86_64__
static void assert_unchanged(const char *command) {
    struct outcome native = shell(TIMED "%s", command);
    char *expected = strdup(native.out);
    assert_true(*expected);
    assert_string_equal(shell_expecting(native.status, TIMED COUNTED "%s", command).out, expected);
    free(expected);
}

static void assert_native_because(const char *command, const char *cause) {
    assert_unchanged(command);
    assert_reason_has("instructions", cause);
}

static void assert_counted(const char *command) {
    assert_unchanged(command);
    assert_true(count_of("instructions") > 0);
}

TEST(gs_far_branches_and_a_debuggers_child) {
    need_translated_commands();
    assert_native_because("out_of_reach gs", "it uses the gs register");
    assert_native_because("out_of_reach far", "code that the translator cannot copy");
    assert_native_because("out_of_reach debugger", "it asked to be traced");
}

TEST(a_seccomp_filter) {
    need_translated_commands();
    need_seccomp();
    assert_counted("out_of_reach seccomp");
}

/* Two processes go native, and a third does 1,000 flops. */
#define PARTLY_NATIVE                                                                              \
    "sh -c 'sandboxed work 500; out_of_reach gs; echo $$ > id; exec out_of_reach far'"

static void assert_partial(const char *table, json_t *owner) {
    char last[64];
    assert_contains(squeezed(table), "partial flops 1,000 only what was translated [1]");
    assert_true(json_is_null(at(owner, "counts/flops/value")));
    assert_near(number_at(owner, "counts/flops/partial"), 1000, 0);
    assert_null(at(owner, "metrics/gflops"));
    const char *reason = text_at(owner, "counts/flops/reason");
    assert_contains(reason, "out_of_reach ran without translation, because it uses the gs");
    snprintf(last, sizeof last, "so did out_of_reach (pid %d);", atoi(shell("cat id").out));
    assert_contains(reason, last);
}

TEST(the_rest_of_a_command_gives_a_partial_count) {
    need_translated_commands();
    static const char *const ways[] = {COUNTED, PROFILED,
                                       "tallyho stat -I 1ms -e flops" TRANSLATED};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        const char *table = shell_expecting(0, "%s" PARTLY_NATIVE, ways[i]).err;
        assert_partial(table, load_result("r.json"));
    }
    assert_contains(squeezed(shell_expecting(0, "tallyho report r.json").out),
                    "partial flops 1,000");
    assert_contains(shell_expecting(0, "tallyho report --format csv r.json").out,
                    "\ntotal-partial,,,,flops,1000,");
    shell_expecting(0, "cat > script << 'END'\n" PARTLY_NATIVE "\nEND");
    const char *table =
        shell_expecting(0, "tallyho bench --runs 1 -e flops" TRANSLATED "'sh script' 2>&1").out;
    assert_partial(table, at(load_result("r.json"), "benchmarks/0"));
}

TEST(a_32_bit_program) {
    need_translated_commands();
    if (shell("as --32 -o 32.o " SOURCES "small32.s && ld -m elf_i386 -o small32 32.o && ./small32")
            .status != 3)
        skip_because("32-bit programs cannot be built or run here");
    assert_native_because("./small32", "small32 ran without translation, because it is not a 64");
    assert_native_because("sh -c './small32; echo $?'", "it is not a 64-bit program");
}

static void need_to_run(const char *command, const char *reason) {
    need_translated_commands();
    if (shell("%s true", command).status != 0)
        skip_because(reason);
}

TEST(exec_as_another_user) {
    need_to_run("setpriv --reuid 12345", "it takes root");
    assert_counted("setpriv --reuid 12345 id -u");
}

TEST(exec_in_other_namespaces) {
    need_to_run("unshare --mount --net --uts --ipc --pid --fork unshare -r", "it takes root");
    assert_counted("unshare --mount --net --uts --ipc id -u");
    assert_counted("unshare -r id -u");
    assert_counted("unshare --pid --fork sh -c 'echo $$'");
}

TEST(a_setuid_bit_that_gives_nothing_is_no_obstacle) {
    need_to_run("cp /usr/bin/id other && chown 12345:12345 other && chmod u+s other &&",
                "it takes root");
    assert_counted("setpriv --no-new-privs ./other -u");
    shell_expecting(0, "chmod 2745 other");
    assert_counted("./other -g");
}

TEST(a_script_has_its_interpreters_privileges) {
    need_to_run("chmod 755 . && cp /bin/sh other && chown 12345 other && chmod u+s other &&"
                "printf '#! ./other -p\\nid -u\\n' > inner && echo '#!./inner' > outer &&"
                "printf '#!/bin/sh\\nid -u\\n' > plain && chown 12345 plain &&"
                "chmod +x inner outer plain && chmod u+s plain && test $(./outer) = 12345 &&",
                "it takes root, and a file system that allows setuid");
    assert_native_because("./outer", "gains privileges");
    assert_native_because("env ./inner", "gains privileges");
    assert_counted("./plain");
}

static void assert_sanitizer_finds(const char *sanitizer, const char *finding) {
    need_plain_stage();
    need_fixed_addresses(); /* which older sanitizers need */
    setenv("ASAN_OPTIONS", "symbolize=0", 1);
    setenv("TSAN_OPTIONS", "symbolize=0", 1);
    struct outcome native =
        shell("gcc -fsanitize=%s -pthread -o faulty " SOURCES "faulty.c && setarch -R ./faulty",
              sanitizer);
    if (!strstr(native.err, finding))
        skip_because("the sanitizer does not work here");
    struct outcome translated = shell_expecting(native.status, TIMED COUNTED "./faulty");
    assert_string_equal(translated.out, "done\n");
    assert_contains(translated.err, finding);
    assert_true(count_of("instructions") > 0);
}

TEST(sanitizers_work_and_are_counted) {
    assert_sanitizer_finds("address", "detected memory leaks");
    assert_sanitizer_finds("thread", "data race");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gs_far_branches_and_a_debuggers_child),
        cmocka_unit_test(a_seccomp_filter),
        cmocka_unit_test(the_rest_of_a_command_gives_a_partial_count),
        cmocka_unit_test(a_32_bit_program),
        cmocka_unit_test(exec_as_another_user),
        cmocka_unit_test(exec_in_other_namespaces),
        cmocka_unit_test(a_setuid_bit_that_gives_nothing_is_no_obstacle),
        cmocka_unit_test(a_script_has_its_interpreters_privileges),
        cmocka_unit_test(sanitizers_work_and_are_counted),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
#else
int main(void) {
    puts("skipped: translation is x86-64 only");
    return 77;
}
#endif
