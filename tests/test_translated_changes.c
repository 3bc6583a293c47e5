/* Hot code that changes, in every way of programs/changing_code.c, or lies in awkward places. */
#include "support/sets.h"
#include "support/stepping.h"
#include "support/tallies.h"

#include <signal.h>

#ifdef __x86_64__
enum { HOT = 2000000, WARM = 200000 };

TEST(changes_are_seen_and_counted) {
    need_plain_stage();
    assert_tallied(TIMED COUNTED "changing_code all %d", HOT * length_factor);
    assert_tallied(TIMED COUNTED "changing_code all 1");
    assert_tallied("TALLYHO_CODE_CACHE_KIB=256 " TIMED COUNTED "changing_code all %d", WARM);
}

TEST(under_a_model_and_a_profile) {
    need_plain_stage();
    assert_tallied(TIMED MODELLED "changing_code all %d", WARM * length_factor);
    assert_tallied(TIMED PROFILED "changing_code all %d", WARM * length_factor);
    shell_expecting(
        0, TIMED "tallyho profile -e instructions --period 10007" TRANSLATED "changing_code all %d",
        WARM * length_factor);
}

TEST(hot_pages_stay_open_to_any_use) {
    static const char *const scenes[] = {"blocked",    "pending",           "one-shot", "ignored",
                                         "handler",    "spinning",          "sleeping", "results",
                                         "across",     "repeated",          "moving",   "vfork",
                                         "stack",      "signal-stack",      "futex",    "thread-id",
                                         "left-stack", "ignored-meanwhile", "coroutine"};
    need_plain_stage();
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        shell_expecting(0, TIMED "guarded_code %s 1", scenes[i]);
        assert_tallied(TIMED COUNTED "guarded_code %s %d", scenes[i], WARM * length_factor);
        assert_tallied(TIMED MODELLED "guarded_code %s %d", scenes[i], WARM * length_factor);
    }
}

/* The program checks its own sets against its tally. */
TEST(in_the_librarys_sets) {
    need_plain_stage();
    shell_expecting(0, TIMED "changing_code all %d flops,instructions", HOT * length_factor);
    shell_expecting(0, TIMED "changing_code all %d flops,l1d-misses", WARM * length_factor);
    assert_tallied(TIMED COUNTED "changing_code all %d flops", WARM);
}

/* Both of these leave out all but the scenes, by taking off a run whose name matches none. */
static double steps_at(const char *size) {
    return stepped_instructions((const char *[]){"changing_code", "steady", size, NULL}, SIGURG) -
           stepped_instructions((const char *[]){"changing_code", "nought", size, NULL}, SIGURG);
}

static double instructions_at(const char *way, int size) {
    shell_expecting(0, TIMED "%s changing_code nought %07d", way, size);
    double others = count_of("instructions");
    shell_expecting(0, TIMED "%s changing_code steady %07d", way, size);
    return count_of("instructions") - others;
}

/* The work is a straight line in the size, so two small ones give it for any. */
TEST(instructions_are_a_single_steppers) {
    need_plain_stage();
    need_fixed_addresses();
    double at_16 = steps_at("0000016"), per_run = (steps_at("0000032") - at_16) / 16;
    assert_near(instructions_at(COUNTED, 16), at_16, 0);
    assert_near(instructions_at(COUNTED, HOT), at_16 + (HOT - 16) * per_run, 0);
    assert_near(instructions_at(MODELLED, WARM), at_16 + (WARM - 16) * per_run, 0);
}

TEST(code_runs_wherever_it_lies) {
    need_plain_stage();
    assert_tallied(TIMED COUNTED "placed_code hints 3");
    assert_tallied(TIMED COUNTED "placed_code large 3");
}

static double placed_steps(const char *size) {
    return stepped_instructions((const char *[]){"placed_code", "end", size, NULL}, SIGURG);
}

static double placed_instructions(int size) {
    shell_expecting(0, TIMED COUNTED "placed_code end %07d", size);
    return count_of("instructions");
}

TEST(blocks_that_overlap_agree_on_their_call) {
    need_plain_stage();
    need_fixed_addresses();
    double per_run = (placed_steps("0000032") - placed_steps("0000016")) / 16;
    assert_near(placed_instructions(HOT) - placed_instructions(16), (HOT - 16) * per_run, 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_are_seen_and_counted),
        cmocka_unit_test(under_a_model_and_a_profile),
        cmocka_unit_test(hot_pages_stay_open_to_any_use),
        cmocka_unit_test(in_the_librarys_sets),
        cmocka_unit_test(instructions_are_a_single_steppers),
        cmocka_unit_test(code_runs_wherever_it_lies),
        cmocka_unit_test(blocks_that_overlap_agree_on_their_call),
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
