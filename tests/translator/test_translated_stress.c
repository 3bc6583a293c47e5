/* The scenes of programs/stress_scenes.c. An argument makes them run so many times longer. */
#include "support/retry.h"
#include "support/sets.h"
#include "support/tallies.h"

#define TINY "TALLYHO_CODE_CACHE_KIB=512 "

static void assert_scene(const char *scene) {
    need_plain_stage();
    assert_tallied(TIMED COUNTED "stress_scenes %s %d", scene, length_factor);
    shell_expecting(0, TIMED "stress_scenes %s %d flops", scene, length_factor);
}

TEST(hundreds_of_threads) {
    assert_scene("threads");
}

TEST(forks_from_a_threaded_program) {
    assert_scene("forks");
    assert_tallied(TINY TIMED PROFILED "stress_scenes forks %d", length_factor);
}

TEST(a_storm_of_signals) {
    assert_scene("storm");
    assert_tallied(TINY TIMED MODELLED "stress_scenes storm %d", length_factor);
    assert_tallied(TIMED EXACT "stress_scenes storm %d", length_factor);
}

TEST(lookup_entries_are_reordered_while_threads_pass_them) {
    assert_scene("rivalry");
}

TEST(hot_code_is_patched_while_threads_run_it) {
    assert_scene("patched");
    assert_tallied(TIMED MODELLED "stress_scenes patched %d", length_factor);
}

TEST(paths_replace_code_that_threads_are_running) {
    need_plain_stage();
    assert_tallied(TIMED COUNTED "stress_scenes paths %d", length_factor);
    assert_tallied(TINY TIMED COUNTED "stress_scenes paths %d", length_factor);
}

TEST(an_inlined_call_follows_a_pointer_that_was_read_only) {
    need_plain_stage();
    assert_tallied(TIMED COUNTED "stress_scenes sealed %d", length_factor);
    assert_tallied(TIMED COUNTED "stress_scenes unsealed-meanwhile 1");
}

TEST(the_flags_are_kept_for_every_way_from_a_guard) {
    need_plain_stage();
    assert_tallied(
        TIMED "tallyho stat -e flops,flops-single,flops-double,instructions,l1d-misses" TRANSLATED
              "stress_scenes other-ways %d",
        length_factor);
}

TEST(a_guard_faults_as_its_branch_would) {
    need_plain_stage();
    assert_tallied(TIMED COUNTED "stress_scenes faulting-guard %d", length_factor);
}

TEST(all_at_once) {
    need_plain_stage();
    assert_tallied(TINY TIMED COUNTED "stress_scenes everything %d", length_factor);
    if (length_factor == 1)
        return;
    assert_tallied(TIMED MODELLED "stress_scenes everything %d", length_factor);
    assert_tallied(TIMED PROFILED "stress_scenes everything %d", length_factor);
    assert_tallied(TINY TIMED EXACT "stress_scenes everything %d", length_factor);
    shell_expecting(0, TINY TIMED "stress_scenes everything %d flops,l1d-misses", length_factor);
}

/* With the translator's, which only a tallyho around it leaves in. A thread that waits for a CPU
 * holds on to flushed code meanwhile. */
static double memory_for_changes(int size) {
    assert_tallied("TALLYHO_CODE_CACHE_KIB=1024 " TIMED
                   "tallyho stat --translate never -e max-rss -o outer.json " COUNTED
                   "stress_scenes endless %d",
                   size);
    return number_at(load_result("outer.json"), "counts/max-rss/value");
}

TEST(code_that_changes_without_end_takes_bounded_memory) {
    need_plain_stage();
    double at_first = memory_for_changes(1);
    assert_between(memory_for_changes(5 * length_factor), 0, at_first + (4 << 20));
}

static void assert_tallied_unless(struct outcome outcome, const char *cause) {
    if (json_is_null(at(load_result("r.json"), "counts/flops/value")))
        assert_reason_has("flops", cause);
    else
        assert_tally_of(outcome);
}

TEST(a_vfork_child_that_is_killed_does_not_hang_its_parent) {
    need_translated_commands();
    for (int i = 0; i < 3 * length_factor; i++)
        assert_tallied_unless(shell_expecting(0, TIMED COUNTED "stress_scenes killed-vfork 1"),
                              "killed inside the translator");
}

TEST(a_tight_address_space_gives_the_count_or_the_reason) {
    need_plain_stage();
    assert_tallied(TIMED COUNTED "sh -c 'ulimit -v 120000; stress_scenes appetite 3; true'");
}

/* The translator has started by the time that the program takes its 100 MiB. */
TEST(the_program_gets_the_room_that_the_translator_took) {
    need_plain_stage();
    for (int mib = 116; mib < 200; mib += length_factor == 1 ? 12 : 1)
        assert_tallied_unless(
            shell_expecting(0, "ulimit -v %d; " TIMED COUNTED "stress_scenes appetite 100",
                            mib << 10),
            "memory");
    assert_tallied_unless(shell_expecting(0, TIMED PROFILED
                                          "bash -c 'ulimit -v 40000; printf -v x %%9000000s; "
                                          "stress_scenes appetite 3'"),
                          "memory");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hundreds_of_threads),
        cmocka_unit_test(forks_from_a_threaded_program),
        cmocka_unit_test(a_storm_of_signals),
        cmocka_unit_test(lookup_entries_are_reordered_while_threads_pass_them),
        cmocka_unit_test(hot_code_is_patched_while_threads_run_it),
        cmocka_unit_test(paths_replace_code_that_threads_are_running),
        cmocka_unit_test(an_inlined_call_follows_a_pointer_that_was_read_only),
        cmocka_unit_test(a_guard_faults_as_its_branch_would),
        cmocka_unit_test(the_flags_are_kept_for_every_way_from_a_guard),
        cmocka_unit_test(all_at_once),
        retried_test(code_that_changes_without_end_takes_bounded_memory),
        cmocka_unit_test(a_vfork_child_that_is_killed_does_not_hang_its_parent),
        cmocka_unit_test(a_tight_address_space_gives_the_count_or_the_reason),
        cmocka_unit_test(the_program_gets_the_room_that_the_translator_took),
    };
    read_length_factor(argc, argv);
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
