/* Stacks under translation, of programs that switch them. */
#include "support/profiling.h"
#include "support/symbols.h"
#include "support/tallies.h"
#include "support/translation.h"

#include <stdlib.h>

/* The samples of the stacks that match, as `report -f folded` has them. */
static double samples_of(const char *pattern) {
    return strtod(
        shell_expecting(0, "grep -E '%s [0-9]+$' folded | awk '{ n += $NF } END { print n + 0 }'",
                        pattern)
            .out,
        NULL);
}

static json_t *profile_stacks(int period, const char *command) {
    need_translated_commands();
    shell_expecting(
        0,
        "tallyho profile --translate always -e instructions --period %d -g -o r.json %s && "
        "tallyho report -f folded r.json | sed 's/\\.abi0//g' >folded",
        period, command);
    return load_result("r.json");
}

static void build_coroutines(void) {
    need_translated_commands();
    need_compiler();
    shell_expecting(0, "test -e coroutines || gcc -O1 -o coroutines " SOURCES "coroutines.c");
}

/* Each call of a coroutine's work is 2,002 instructions. Only the C library's start may be outside
 * its body. */
static void check_coroutines(const char *way, int period) {
    char command[32];
    snprintf(command, sizeof command, "./coroutines %s", way);
    json_t *result = profile_stacks(period, command);
    assert_near(samples_in(result, "a_work"), 100 * 2002.0 / period, period == 1 ? 0 : 0.05);
    assert_int_equal(samples_of("^([^;]*;)?a_body;a_step;a_work"), samples_in(result, "a_work"));
    assert_int_equal(samples_of("^([^;]*;)?b_body;b_step;b_work"), samples_in(result, "b_work"));
    assert_int_equal(samples_of("^_start.*;main;schedule;main_work"),
                     samples_in(result, "main_work"));
    assert_int_equal(samples_of("(main|schedule);[ab]_body.*"), 0);
    assert_true(number_at(result, "profile/cut_stacks") <
                0.05 * number_at(result, "profile/samples"));
}

TEST(each_coroutine_has_its_own_callers) {
    build_coroutines();
    check_coroutines("contexts", 1);
    check_coroutines("contexts", 1009);
    check_coroutines("hand", 1);
    check_coroutines("hand", 1009);
}

TEST(coroutines_that_share_a_stack_have_their_own_too) {
    build_coroutines();
    check_coroutines("copy", 1009);
    profile_stacks(1, "./coroutines copy");
    assert_int_equal(samples_of("^((a_body;)?a_step;)?a_work"), 100 * 2002);
    assert_int_equal(samples_of("^((b_body;)?b_step;)?b_work"), 100 * 2002);
}

TEST(each_goroutine_has_its_own_callers) {
    need_tool("command -v go", "Go is not installed");
    shell_expecting(0, "CGO_ENABLED=0 GOCACHE=\"$PWD/go\" go build -ldflags='-s -w' " SOURCES
                       "goroutines.go");
    json_t *result = profile_stacks(100003, "./goroutines");
    assert_true(samples_in(result, "main.aWork") > 1000);
    assert_int_equal(samples_of("^runtime.goexit;main.main.func1;main.aBody;main.aWork"),
                     samples_in(result, "main.aWork"));
    assert_int_equal(samples_of("^runtime.goexit;main.main.func2;main.bBody;main.bWork"),
                     samples_in(result, "main.bWork"));
    /* In a trace, what is not known at the time is left out. */
    result = profile_stacks(997, "./goroutines");
    assert_int_equal(samples_of("^(((runtime.goexit;)?main.main.func1;)?main.aBody;)?main.aWork"),
                     samples_in(result, "main.aWork"));
    assert_true(samples_of("^(main.aBody;)?main.aWork") <= number_at(result, "profile/cut_stacks"));
}

/* An array of varying size moves the stack pointer as far as a switch does. */
TEST(a_large_array_is_no_switch) {
    need_translated_commands();
    need_tool("command -v clang", "Clang is not installed");
    write_text("array.c", "__attribute__((noinline)) void leaf(volatile char *p) { *p = 1; }\n"
                          "__attribute__((noinline)) void holder(int n) {\n"
                          "  for (int i = 0; i < 100; i++) { char array[n + i]; leaf(array); }\n}\n"
                          "int main(int count, char **words) { holder(count << 16); return 0; }\n");
    shell_expecting(0, "clang -O1 array.c -o array");
    json_t *result = profile_stacks(1, "./array");
    assert_int_equal(samples_of("^_start.*;main;holder;leaf"), 200);
    assert_int_equal(number_at(result, "profile/cut_stacks"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_coroutine_has_its_own_callers),
        cmocka_unit_test(coroutines_that_share_a_stack_have_their_own_too),
        cmocka_unit_test(each_goroutine_has_its_own_callers),
        cmocka_unit_test(a_large_array_is_no_switch),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
