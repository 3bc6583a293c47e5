/* TALLYHO_KEEP and TALLYHO_HIDE, under each compiler that is here. */
#include "support/sets.h"
#include "support/shell.h"

#include <stdlib.h>

#define BUILD                                                                                      \
    "%s -O3 %s -Wall -Wextra -Wpedantic -Werror -I\"$TESTS/../include\" "                          \
    "\"$TESTS/programs/bench_guard.c\" -o guard && ./guard"

static void check_compiler(const char *compiler) {
    setenv("TESTS", __FILE__, 1);
    setenv("TESTS", shell("printf %%s \"${TESTS%%/*/*}\"").out, 1);
    if (shell("test -r \"$TESTS/programs/bench_guard.c\"").status != 0)
        skip_because("the source tree cannot be read from here");
    if (shell("echo 'int main(void) { return 0; }' | %s -flto - && ./a.out", compiler).status != 0)
        skip_because("a compiler is missing, or cannot optimise at link time");
    assert_string_equal(shell_expecting(0, BUILD, compiler, "-flto -DUNGUARDED").out,
                        "value 0, stores 0, input 0\n");
    assert_string_equal(shell_expecting(0, BUILD, compiler, "").out,
                        "value 1, stores 1, input 1\n");
    assert_string_equal(shell_expecting(0, BUILD, compiler, "-flto").out,
                        "value 1, stores 1, input 1\n");
}

TEST(the_guards_hold_under_gcc) {
    check_compiler("gcc -x c");
    check_compiler("g++ -x c++");
}

TEST(the_guards_hold_under_clang) {
    check_compiler("clang -x c");
    check_compiler("clang++ -x c++");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_guards_hold_under_gcc),
        cmocka_unit_test(the_guards_hold_under_clang),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
