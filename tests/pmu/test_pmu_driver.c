/* The programs that test `tallyho pmu`, on a real driver, so that what they expect is the kernel's.
 */
#include "pmu/real_pmu.h"
#include "support/shell.h"

static void assert_scenes_pass(const char *program) {
    need_vm();
    struct outcome outcome = shell("%s", program);
    if (outcome.status != 0)
        fail_msg("%s%s", outcome.out, outcome.err);
}

TEST(the_driver_counts_as_expected) {
    assert_scenes_pass("pmu_counting");
}

TEST(the_driver_samples_as_expected) {
    assert_scenes_pass("pmu_sampling");
}

TEST(a_real_pmu_is_left_alone) {
    need_vm();
    unsetenv("TALLYHO_TRANSLATE");
    struct outcome outcome = shell_expecting(0, "tallyho pmu -- pmu_counting counts_exactly");
    assert_string_equal(outcome.out, "counts_exactly: ok\n");
    assert_string_equal(outcome.err, "");
    assert_contains(shell_expecting(125, "tallyho pmu --translate always -- true").err,
                    "translation is x86-64 only");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_driver_counts_as_expected),
        cmocka_unit_test(the_driver_samples_as_expected),
        cmocka_unit_test(a_real_pmu_is_left_alone),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
