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
    assert_tallied(TIMED EXACT "changing_code all %d", WARM * length_factor);
    shell_expecting(
        0, TIMED "tallyho profile -e instructions --period 10007" TRANSLATED "changing_code all %d",
        WARM * length_factor);
}

TEST(hot_pages_stay_open_to_any_use) {
    static const char *const scenes[] = {
        "blocked",   "pending",      "one-shot", "ignored",   "handler",    "spinning",
        "sleeping",  "results",      "across",   "repeated",  "moving",     "vfork",
        "stack",     "signal-stack", "futex",    "thread-id", "left-stack", "ignored-meanwhile",
        "coroutine", "aio",          "ring",     "ioctl",     "arena",      "forked"};
    need_plain_stage();
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        fputs(shell_expecting(0, TIMED "guarded_code %s 1", scenes[i]).err, stdout);
        assert_tallied(TIMED COUNTED "guarded_code %s %d", scenes[i], WARM * length_factor);
        assert_tallied(TIMED MODELLED "guarded_code %s %d", scenes[i], WARM * length_factor);
    }
}

TEST(changes_through_files_and_by_other_processes) {
    static const char *const scenes[] = {
        "descriptors", "inherited",  "opened",   "leased", "shared", "later", "truncated",
        "discarded",   "own-memory", "unloaded", "copied", "forked", "child", "ignored"};
    enum { IN_ONE_PROCESS = 10 };
    need_translated_commands();
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        const char *opening = strcmp(scenes[i], "inherited") == 0 ? "3<> code.bin" : "";
        shell_expecting(0, TIMED "patched_code %s 1 %s", scenes[i], opening);
        assert_tallied(TIMED COUNTED "patched_code %s %d %s", scenes[i], WARM, opening);
        assert_tallied(TIMED MODELLED "patched_code %s 100 %s", scenes[i], opening);
        if (i < IN_ONE_PROCESS)
            shell_expecting(0, TIMED "patched_code %s 100 flops %s", scenes[i], opening);
    }
}

TEST(changes_by_a_tracer) {
    need_translated_commands();
    if (shell(TIMED "patched_code poked 1").status != 0)
        skip_because("a process may not attach to its child");
    assert_tallied(TIMED COUNTED "patched_code poked %d", WARM);
}

TEST(a_change_that_cannot_be_announced_is_reported) {
    need_translated_commands();
    shell_expecting(0, TIMED COUNTED "patched_code deaf 100");
    assert_reason_has("flops", "changed its code");
}

static bool has_keys(void) {
    return shell("keyed_code keys 1").status == 0;
}

TEST(execute_only_code_runs) {
    need_translated_commands();
    bool is_hidden = has_keys();
    struct outcome outcome = shell_expecting(0, TIMED COUNTED "keyed_code execute-only 100");
    if (is_hidden)
        assert_reason_has("flops", "cannot be read");
    else
        assert_tally_of(outcome);
}

TEST(code_under_protection_keys_runs) {
    static const char *const readable[] = {"toggled", "data"};
    static const char *const denied[] = {"denied", "denied-later", "handler"};
    need_translated_commands();
    if (!has_keys())
        skip_because("this machine has no protection keys");
    for (size_t i = 0; i < sizeof readable / sizeof *readable; i++) {
        assert_tallied(TIMED COUNTED "keyed_code %s %d", readable[i], WARM);
        assert_tallied(TIMED MODELLED "keyed_code %s 100", readable[i]);
    }
    for (size_t i = 0; i < sizeof denied / sizeof *denied; i++) {
        shell_expecting(0, TIMED COUNTED "keyed_code %s 100", denied[i]);
        assert_reason_has("flops", "cannot be read");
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
        cmocka_unit_test(changes_through_files_and_by_other_processes),
        cmocka_unit_test(changes_by_a_tracer),
        cmocka_unit_test(a_change_that_cannot_be_announced_is_reported),
        cmocka_unit_test(execute_only_code_runs),
        cmocka_unit_test(code_under_protection_keys_runs),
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
