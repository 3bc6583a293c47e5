/* The flags and control registers that a program can set or see are as they are natively. The
 * program checks that itself, and a native run shows that its checks are right. */
#include "support/tallies.h"

#ifdef __x86_64__
#include <signal.h>

#define PROGRAM "processor_state "

static void assert_as_natively(const char *scene, int status) {
    shell_expecting(status, PROGRAM "%s", scene);
    shell_expecting(status, TIMED PROGRAM "%s instructions", scene);
    shell_expecting(status, TIMED PROGRAM "%s load-stalls,load-bytes", scene);
    shell_expecting(status, TIMED "tallyho profile -e instructions" TRANSLATED PROGRAM "%s", scene);
    shell_expecting(status, TIMED PROFILED PROGRAM "%s", scene);
    shell_expecting(status, TIMED MODELLED PROGRAM "%s", scene);
    shell_expecting(status, TIMED COUNTED PROGRAM "%s", scene);
}

static void assert_counted(const char *scene, int status) {
    assert_as_natively(scene, status);
    assert_true(count_of("instructions") > 0);
}

TEST(only_the_programs_own_misaligned_access_faults) {
    need_translated_commands();
    assert_counted("alignment", 0);
}

TEST(the_direction_flag_and_the_modes_of_arithmetic_are_kept) {
    need_translated_commands();
    assert_counted("direction", 0);
    assert_counted("rounding", 0);
}

TEST(the_trap_flag_steps_only_the_programs_instructions) {
    need_translated_commands();
    assert_as_natively("popf-steps", 0);
    assert_as_natively("handler-steps", 0);
    assert_reason_has("instructions", "single-stepped");
}

TEST(the_x87_unit_points_to_the_programs_instruction) {
    need_translated_commands();
    assert_counted("x87", 0);
    assert_as_natively("x87-native", 0);
}

TEST(a_transaction_is_counted_and_is_illegal_where_it_is_natively) {
    need_translated_commands();
    int status = shell(PROGRAM "transaction").status;
    assert_true(status == 0 || status == SIGILL);
    assert_counted("transaction", status);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_programs_own_misaligned_access_faults),
        cmocka_unit_test(the_direction_flag_and_the_modes_of_arithmetic_are_kept),
        cmocka_unit_test(the_trap_flag_steps_only_the_programs_instructions),
        cmocka_unit_test(the_x87_unit_points_to_the_programs_instruction),
        cmocka_unit_test(a_transaction_is_counted_and_is_illegal_where_it_is_natively),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
#else
int main(void) {
    puts("skipped: translation is x86-64 only");
    return 77;
}
#endif
