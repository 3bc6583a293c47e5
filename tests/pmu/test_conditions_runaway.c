/* What only a machine of our own can take: a real-time runaway, and aiming at init. */
#include "machine/conditions/conditions.h"
#include "support/bystanders.h"
#include "support/records.h"
#include "support/shell.h"
#include "support/testing.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void need_vm(void) {
    if (!getenv("TALLYHO_TEST_VM"))
        skip_because("this is only safe in the VM");
}

static void set_throttle(const char *microseconds) {
    write_file("/proc/sys/kernel/sched_rt_runtime_us", microseconds, strlen(microseconds));
}

static int clean_up(void **state) {
    if (getenv("TALLYHO_TEST_VM"))
        set_throttle("950000");
    return end_children(state);
}

static void spin_for_ever(void) {
    for (volatile int turns = 0;; turns = !turns)
        continue;
}

static void run_away(void) {
    REQUIRE(tallyho_conditions_enter(&(tallyho_conditions *){0}, OPTIONS(.realtime = 1)) == 0);
    if (fork() != 0)
        say_ready();
    spin_for_ever();
}

/* The VM has one CPU, so each step that this process takes shows that it is not locked up. */
static void a_runaway_can_be_ended_without_the_throttle(void **state) {
    (void)state;
    need_vm();
    set_throttle("-1");
    pid_t owner = start_child(run_away);
    await_ready();
    pid_t heir = child_named(owner, "test_conditions");
    assert_true(heir > 0);
    kill(owner, SIGKILL);
    assert_soon(state_of(owner) == 'Z' && state_of(heir) == 'R' &&
                sched_getscheduler(heir) == SCHED_OTHER);
}

static void the_kernels_throttle_needs_no_demotion(void **state) {
    (void)state;
    need_vm();
    tallyho_conditions *conditions;
    assert_int_equal(tallyho_conditions_enter(&conditions, OPTIONS(.realtime = 1)), 0);
    for (time_t end = time(NULL) + 5; time(NULL) < end;)
        for (volatile int turns = 0; turns < 1000000; turns++)
            continue;
    json_auto_t *result = described(conditions);
    tallyho_conditions_leave(conditions);
    assert_null(at(result, "warnings"));
}

static void init_and_kernel_threads_are_refused(void **state) {
    (void)state;
    need_vm();
    tallyho_conditions *conditions;
    assert_int_equal(tallyho_conditions_enter(&conditions, OPTIONS(.pause = "1")), -EINVAL);
    assert_contains(tallyho_error(), "it is init");
    assert_int_equal(tallyho_conditions_enter(&conditions, OPTIONS(.pause = "kthreadd")), -EINVAL);
    assert_contains(tallyho_error(), "it is a kernel thread");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_runaway_can_be_ended_without_the_throttle, clean_up),
        cmocka_unit_test(the_kernels_throttle_needs_no_demotion),
        cmocka_unit_test(init_and_kernel_threads_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
