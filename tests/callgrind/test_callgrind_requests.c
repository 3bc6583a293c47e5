/* Valgrind's client requests under `stat` and `profile --exact`. */
#include "callgrind/profiles.h"
#include "support/stepping.h"

#define STAT "tallyho stat --translate always -e instructions -o r.json -- callgrind_scenes "
#define SCENE "tallyho profile --exact -e instructions -o r.json -- callgrind_scenes "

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
    need_scenes();
#ifdef __x86_64__
    need_fixed_addresses();
    static const char *const run[] = {"callgrind_scenes", "vain", NULL};
    assert_near(translated_instructions(run), stepped_instructions(run, 0), 0);
#endif
}

static double instructions_of(json_t *result, const char *function) {
    char path[96];
    snprintf(path, sizeof path, "profile/functions/%s/counts/instructions/value", function);
    return json_number_value(at(result, path));
}

static void an_exact_profile_honours_callgrinds_requests(void **state) {
    (void)state;
    need_scenes();
    static const struct {
        const char *scene;
        int one, two, three;
    } runs[] = {{"toggle", 1000, 0, 3000},  {"instrument", 1000, 2000, 0},
                {"zero", 0, 2000, 0},       {"worker", 3000, 6000, 9000},
                {"dump", 1000, 2000, 3000}, {"cachegrind", 1000, 2000, 3000}};
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++) {
        const char *messages = shell_expecting(0, SCENE "%s", runs[i].scene).err;
        assert_int_equal(occurrences(messages, "Valgrind"), runs[i].scene[0] == 'c');
        json_t *result = load_result("r.json");
        assert_near(instructions_of(result, "part_one"), runs[i].one, 0);
        assert_near(instructions_of(result, "part_two"), runs[i].two, 0);
        assert_near(instructions_of(result, "part_three"), runs[i].three, 0);
    }
}

static void an_exact_profile_counts_a_request_as_stat_does(void **state) {
    (void)state;
    need_scenes();
    assert_string_equal(shell_expecting(0, SCENE "ask").out, "0\n");
    shell_expecting(0, STAT "vain");
    double total = count_of("instructions");
    if (json_is_true(at(load_result("r.json"), "aslr")))
        skip_because("address randomisation cannot be turned off here");
    shell_expecting(0, SCENE "vain");
    assert_near(count_of("instructions"), total, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stat_says_that_it_ignores_a_profilers_request),
        cmocka_unit_test(stat_is_no_valgrind_to_other_requests),
        cmocka_unit_test(requests_count_as_they_do_natively),
        cmocka_unit_test(an_exact_profile_honours_callgrinds_requests),
        cmocka_unit_test(an_exact_profile_counts_a_request_as_stat_does),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
