/* Real-time priority comes and goes. Nothing here spins: real runaways are tried in the VM. */
#include "machine/conditions/conditions.h"
#include "support/bystanders.h"
#include "support/records.h"
#include "support/shell.h"
#include "support/testing.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static tallyho_conditions *conditions;

static void leave(void) {
    tallyho_conditions_leave(conditions);
    conditions = NULL;
}

static int clean_up(void **state) {
    leave();
    return end_children(state);
}

static pid_t helper(pid_t owner, const char *name) {
    pid_t pid = child_named(owner, name);
    assert_true(pid > 0);
    return pid;
}

static void *tell_id(void *id) {
    PUBLISH(*(pid_t *)id, gettid());
    sleep_for_ever();
}

static pid_t start_thread(void) {
    pid_t id = 0;
    REQUIRE(pthread_create(&(pthread_t){0}, NULL, tell_id, &id) == 0);
    while (!ACQUIRE(id))
        usleep(1000);
    return id;
}

static void come_and_go(void) {
    struct sched_param parameters = {1};
    struct rlimit limit = {123456789, RLIM_INFINITY};
    pid_t elder = start_thread();
    REQUIRE(sched_setscheduler(elder, SCHED_RR, &parameters) == 0);
    REQUIRE(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) == 0);
    REQUIRE(setpriority(PRIO_PROCESS, 0, 19) == 0 && setrlimit(RLIMIT_RTTIME, &limit) == 0);

    REQUIRE(tallyho_conditions_enter(&conditions, OPTIONS(.realtime = 1)) == 0);
    REQUIRE(sched_getscheduler(0) == SCHED_RR);
    REQUIRE(sched_getparam(0, &parameters) == 0 && parameters.sched_priority == 1);
    REQUIRE(tallyho_conditions_enter(&(tallyho_conditions *){0}, OPTIONS(.realtime = 1)) == -EBUSY);
    pid_t child = start_sleeper("sleeper", 0), younger = start_thread();
    REQUIRE(sched_getscheduler(child) == SCHED_RR && sched_getscheduler(younger) == SCHED_RR);
    leave();

    REQUIRE(sched_getscheduler(0) == SCHED_BATCH && getpriority(PRIO_PROCESS, 0) == 19);
    REQUIRE(getrlimit(RLIMIT_RTTIME, &limit) == 0 && limit.rlim_cur == 123456789);
    REQUIRE(sched_getscheduler(child) == SCHED_OTHER && sched_getscheduler(younger) == SCHED_OTHER);
    REQUIRE(sched_getscheduler(elder) == SCHED_RR);
}

static void leaving_puts_all_back(void **state) {
    (void)state;
    need_realtime();
    assert_int_equal(status_of(start_child(come_and_go)), 0);
}

static pid_t promote_sleeper(void) {
    need_realtime();
    assert_int_equal(th_conditions_enter_for_children(&conditions, OPTIONS(.realtime = 1)), 0);
    pid_t child = start_sleeper("sleeper", 0);
    assert_int_equal(th_conditions_apply_to(conditions, child), 0);
    assert_int_equal(sched_getscheduler(child), SCHED_RR);
    return child;
}

static void for_children_the_caller_stays_ordinary(void **state) {
    (void)state;
    int policy = sched_getscheduler(0);
    pid_t child = promote_sleeper(), stranger = start_sleeper("stranger", 0);
    assert_int_equal(sched_setscheduler(stranger, SCHED_RR, &(struct sched_param){1}), 0);
    assert_int_equal(sched_getscheduler(0), policy);
    json_auto_t *description = described(conditions);
    json_t *json = at(description, "conditions");
    assert_true(json_is_true(at(json, "realtime")));
    leave();
    assert_int_equal(sched_getscheduler(child), SCHED_OTHER);
    assert_int_equal(sched_getscheduler(stranger), SCHED_RR);
}

/* To the watchdogs, a stopped canary is a starved one. */
static void starvation_brings_a_demotion(void **state) {
    (void)state;
    pid_t child = promote_sleeper();
    assert_false(warns_of(conditions, ""));
    kill(helper(getpid(), "rt-canary"), SIGSTOP);
    assert_soon(sched_getscheduler(child) == SCHED_OTHER);
    assert_soon(sched_getscheduler(child) == SCHED_RR);
    assert_true(warns_of(conditions, "real-time priority was lifted"));
}

static void a_killed_watchdog_fails_the_next_run(void **state) {
    (void)state;
    pid_t child = promote_sleeper();
    assert_int_equal(tallyho_conditions_prepare(conditions), 0);
    kill(helper(getpid(), "rt-watchdog"), SIGKILL);
    kill(helper(getpid(), "rt-deputy"), SIGKILL);
    assert_soon(tallyho_conditions_prepare(conditions) == -ECHILD);
    assert_contains(tallyho_error(), "was killed");
    leave();
    assert_int_equal(sched_getscheduler(child), SCHED_OTHER);
}

static pid_t *orphan;

/* It stays in the owner's group, which is how the test ends it. */
static void leave_an_orphan(void) {
    REQUIRE(tallyho_conditions_enter(&conditions, OPTIONS(.realtime = 1)) == 0);
    pid_t middle = fork();
    if (middle == 0) {
        pid_t pid = fork();
        if (pid == 0)
            sleep_for_ever();
        *orphan = pid;
        _exit(0);
    }
    waitpid(middle, NULL, 0);
    say_ready();
    sleep_for_ever();
}

static void orphans_are_demoted_after_a_kill(void **state) {
    (void)state;
    need_realtime();
    orphan = mmap(NULL, sizeof *orphan, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t owner = start_child(leave_an_orphan);
    await_ready();
    assert_int_equal(sched_getscheduler(*orphan), SCHED_RR);
    kill(helper(owner, "rt-watchdog"), SIGKILL);
    kill(owner, SIGKILL);
    assert_soon(sched_getscheduler(*orphan) == SCHED_OTHER);
}

static void try_without_permission(void) {
    REQUIRE(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0, 0}) == 0);
    REQUIRE(geteuid() != 0 || setuid(65534) == 0);
    REQUIRE(tallyho_conditions_enter(&conditions, OPTIONS(.realtime = 1)) == -EPERM && !conditions);
    REQUIRE(strstr(tallyho_error(), "`ulimit -r` of 2 or more"));
    REQUIRE(waitpid(-1, NULL, __WALL | WNOHANG) < 0);
}

static void try_with_a_time_limit(void) {
    REQUIRE(setrlimit(RLIMIT_RTTIME, &(struct rlimit){200000, 200000}) == 0);
    REQUIRE(tallyho_conditions_enter(&conditions, OPTIONS(.realtime = 1)) == -EPERM);
    REQUIRE(strstr(tallyho_error(), "would kill a run after 200000 microseconds"));
}

static void refusals_say_why(void **state) {
    (void)state;
    need_helpers();
    assert_int_equal(status_of(start_child(try_without_permission)), 0);
    assert_int_equal(status_of(start_child(try_with_a_time_limit)), 0);
}

int main(void) {
#define TEST(function) cmocka_unit_test_teardown(function, clean_up)
    const struct CMUnitTest tests[] = {
        TEST(leaving_puts_all_back),
        TEST(for_children_the_caller_stays_ordinary),
        TEST(starvation_brings_a_demotion),
        TEST(a_killed_watchdog_fails_the_next_run),
        TEST(orphans_are_demoted_after_a_kill),
        TEST(refusals_say_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
