/* A thread that the library translates, among threads and kernel features that are native. */
#include "base/common.h"
#include "support/sets.h"
#include "support/shell.h"
#include "support/translation.h"

static const char *scene(const char *name) {
    need_translator();
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer has signal handlers of its own");
#endif
    struct outcome outcome = shell("native_threads %s", name);
    if (outcome.status == 77)
        skip_because("the C library or the kernel has no restartable sequences");
    if (outcome.status != 0)
        fail_msg("%s ended with %d: %s", name, outcome.status, outcome.err);
    return outcome.out;
}

/* Three handlers run a million instructions each. One checks its context and jumps out. */
TEST(handlers_that_another_thread_installs_are_counted) {
    assert_string_equal(scene("earlier-thread"), "3 million\n");
    assert_string_equal(scene("later-thread"), "3 million\n");
}

TEST(a_handler_that_cannot_be_seen_gives_no_count) {
    assert_contains(scene("system-call"), "another thread installed a signal handler");
}

TEST(restartable_sequences_are_aborted_and_give_no_count) {
    static const char *const names[] = {"own-descriptor", "given-descriptor", "hidden-descriptor"};
    for (size_t i = 0; i < LENGTH(names); i++)
        assert_contains(scene(names[i]), "restartable sequences");
}

TEST(a_sequence_before_the_set_does_no_harm) {
    assert_string_equal(scene("earlier-sequence"), "1 million\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(handlers_that_another_thread_installs_are_counted),
        cmocka_unit_test(a_handler_that_cannot_be_seen_gives_no_count),
        cmocka_unit_test(restartable_sequences_are_aborted_and_give_no_count),
        cmocka_unit_test(a_sequence_before_the_set_does_no_harm),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
