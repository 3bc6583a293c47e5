/* The kernel's settings, which only the VM lets us change. */
#include "pmu/real_pmu.h"
#include "support/shell.h"

#include <unistd.h>

enum { NOBODY = 65534 };

static void set_kernel(const char *name, int value) {
    assert_int_equal(shell("echo %d >/proc/sys/kernel/%s", value, name).status, 0);
}

static int restore(void **state) {
    if (is_in_vm()) {
        set_kernel("perf_event_paranoid", 2);
        set_kernel("perf_user_access", 1);
    }
    return leave_scratch(state);
}

static void count_a_loop(void *dump_part) {
    tallyho_counters *counters = open_set_by("instructions", TALLYHO_READ_USER);
    spin(MILLION);
    assert_turns(total_of(counters, 0), MILLION, 5000);
    assert_contains(dump_of(counters), (char *)dump_part);
    tallyho_counters_close(counters);
}

TEST(without_user_access_reads_are_system_calls) {
    need_vm();
    set_kernel("perf_user_access", 0);
    in_child(count_a_loop, (char[]){"index 0"});
    assert_contains(shell("tallyho doctor").out, "kernel.perf_user_access=1");
    set_kernel("perf_user_access", 1);
}

static void count_at_level_2(void *unused) {
    (void)unused;
    assert_int_equal(setuid(NOBODY), 0);
    count_a_loop((char[]){"straight from registers"});
    assert_unavailable("instructions:k", "sysctl kernel.perf_event_paranoid=1");
    assert_unavailable("cpu-migrations", "sysctl kernel.perf_event_paranoid=1");
    tallyho_counters *counters = open_set("context-switches");
    for (int i = 0; i < 10; i++)
        usleep(1000);
    assert_in_range(total_of(counters, 0), 10, 20);
}

TEST(anyone_counts_user_mode_at_paranoid_2) {
    need_vm();
    in_child(count_at_level_2, NULL);
}

static void count_at_level_3(void *unused) {
    (void)unused;
    assert_int_equal(setuid(NOBODY), 0);
    assert_unavailable("instructions", "is 3, which forbids counting; allow it with "
                                       "`sudo sysctl kernel.perf_event_paranoid=2`");
    tallyho_counters *counters = open_set("cycles,page-faults");
    spin(UINT64_C(10) * MILLION);
    assert_string_equal(info_of(counters, 0).source, "estimated");
    assert_string_equal(info_of(counters, 1).source, "kernel");
    assert_in_range(total_of(counters, 0), MILLION, 1000 * MILLION);
}

TEST(paranoid_3_is_named_with_its_remedy) {
    need_vm();
    set_kernel("perf_event_paranoid", 3);
    in_child(count_at_level_3, NULL);
    set_kernel("perf_event_paranoid", 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_user_access_reads_are_system_calls),
        cmocka_unit_test(anyone_counts_user_mode_at_paranoid_2),
        cmocka_unit_test(paranoid_3_is_named_with_its_remedy),
    };
    return cmocka_run_group_tests(tests, enter_scratch, restore);
}
