/* Valgrind's client requests under `stat` and `profile --exact`. */
#include "callgrind/profiles.h"
#include "support/stepping.h"

#define STAT "tallyho stat --translate always -e instructions -o r.json -- callgrind_scenes "

static void stat_says_that_it_ignores_a_profilers_request(void **state) {
    (void)state;
    need_scenes();
    static const char *const scenes[] = {"toggle", "instrument", "cachegrind", "zero", "dump"};
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        assert_int_equal(occurrences(shell_expecting(0, STAT "%s", scenes[i]).err, "Valgrind"), 1);
}

static void stat_is_no_valgrind_to_other_requests(void **state) {
    (void)state;
    need_scenes();
    struct outcome outcome = shell_expecting(0, STAT "ask");
    assert_string_equal(outcome.out, "0\n");
    assert_lacks(outcome.err, "Valgrind");
    assert_lacks(shell_expecting(0, STAT "vain").err, "Valgrind");
}

static void requests_count_as_they_do_natively(void **state) {
    (void)state;
    need_plain_stage();
    need_scenes();
#ifdef __x86_64__
    need_fixed_addresses();
    static const char *const run[] = {"callgrind_scenes", "vain", NULL};
    assert_near(translated_instructions(run), stepped_instructions(run, 0), 0);
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stat_says_that_it_ignores_a_profilers_request),
        cmocka_unit_test(stat_is_no_valgrind_to_other_requests),
        cmocka_unit_test(requests_count_as_they_do_natively),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
