/* A program that takes perf_event away from the library, by seccomp or by closing descriptors. */
#include "support/seccomp.h"
#include "support/sets.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* With a modifier this needs a descriptor, but no PMU. */
#define EVENT "page-faults:u"

static void need_perf_event(void) {
    tallyho_counters *counters;
    if (tallyho_counters_open(&counters, EVENT, NULL) < 0)
        skip_for_known_cause(tallyho_error(), PERF_DENIED);
    tallyho_counters_close(counters);
}

static void count_under_filter(void *action) {
    filter_perf_event(*(uint32_t *)action);
    assert_unavailable(EVENT, "a seccomp filter blocks perf_event_open");
    tallyho_counters *counters = open_set("instructions,cycles,page-faults");
    assert_string_equal(info_of(counters, 0).source, "unavailable");
    assert_string_equal(info_of(counters, 1).source, "estimated");
    assert_string_equal(info_of(counters, 2).source, "kernel");
}

TEST(a_filter_is_named_as_the_cause_and_kills_nobody) {
    need_seccomp();
    uint32_t actions[] = {SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ERRNO | ENOSYS,
                          SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD, SECCOMP_RET_TRAP};
    for (size_t i = 0; i < sizeof actions / sizeof *actions; i++)
        in_child(count_under_filter, &actions[i]);
}

static void tighten_filter(void *unused) {
    (void)unused;
    filter_perf_event(SECCOMP_RET_ALLOW);
    tallyho_counters_close(open_set(EVENT));
    count_under_filter(&(uint32_t){SECCOMP_RET_KILL_PROCESS});
}

TEST(a_filter_that_comes_after_a_harmless_one_is_noticed) {
    need_seccomp();
    char status[4096] = "";
    int file = open("/proc/self/status", O_RDONLY);
    assert_true(read(file, status, sizeof status - 1) > 0);
    close(file);
    if (!strstr(status, "Seccomp_filters"))
        skip_because("before Linux 5.9 a process cannot tell how many filters it has");
    in_child(tighten_filter, NULL);
}

static void close_all(void) {
    for (int descriptor = 3; descriptor < 1024; descriptor++)
        close(descriptor);
}

static void lose_descriptors(void *unused) {
    (void)unused;
    uint64_t value;
    tallyho_counters *unread = open_set(EVENT), *lost = open_set(EVENT);
    close_all();
    assert_int_equal(tallyho_counters_read(lost, &value), -EBADF);
    assert_contains(tallyho_error(), "the program has closed their descriptors");

    /* These get the numbers that the first two had. */
    tallyho_counters *heirs[] = {open_set(EVENT), open_set(EVENT)};
    assert_int_equal(tallyho_counters_read(unread, &value), -EBADF);
    tallyho_counters_close(unread);
    tallyho_counters_close(lost);
    assert_ok(tallyho_counters_read(heirs[0], &value));
    assert_ok(tallyho_counters_read(heirs[1], &value));
}

TEST(a_set_whose_descriptors_were_closed_leaves_their_heirs_alone) {
    need_perf_event();
    in_child(lose_descriptors, NULL);
}

static void look_at_descriptors(void *unused) {
    (void)unused;
    close_all();
    tallyho_counters *counters = open_set(EVENT);
    int ours = 0;
    for (int descriptor = 3; descriptor < 1024; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) {
            assert_int_equal(fcntl(descriptor, F_GETFD), FD_CLOEXEC);
            ours = descriptor;
        }
    assert_int_equal(dup(0), 3);
    assert_true(ours > 3);
    tallyho_counters_close(counters);
    assert_int_equal(fcntl(ours, F_GETFD), -1);
}

TEST(descriptors_keep_out_of_the_programs_way) {
    need_perf_event();
    in_child(look_at_descriptors, NULL);
}

TEST(switches_in_user_mode_are_refused_and_not_zero) {
    assert_unavailable("context-switches:u", "happens only in the kernel");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_filter_is_named_as_the_cause_and_kills_nobody),
        cmocka_unit_test(a_filter_that_comes_after_a_harmless_one_is_noticed),
        cmocka_unit_test(a_set_whose_descriptors_were_closed_leaves_their_heirs_alone),
        cmocka_unit_test(descriptors_keep_out_of_the_programs_way),
        cmocka_unit_test(switches_in_user_mode_are_refused_and_not_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
