/* Paused processes resume, whatever becomes of the process that paused them. */
#include "machine/conditions/conditions.h"
#include "support/bystanders.h"
#include "support/records.h"
#include "support/shell.h"
#include "support/testing.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t sleeper;
static void (*ending)(void); /* what the owner does on SIGUSR1 */
static tallyho_conditions *conditions;

static void enter(void) {
    REQUIRE(tallyho_conditions_enter(&conditions, OPTIONS(.pause = text_of("%d", sleeper))) == 0);
}

static void leave(void) {
    tallyho_conditions_leave(conditions);
}

static void be_owner(void) {
    sigset_t cue;
    sigemptyset(&cue);
    sigaddset(&cue, SIGUSR1);
    sigprocmask(SIG_BLOCK, &cue, NULL);
    enter();
    say_ready();
    sigwait(&cue, &(int){0});
    ending();
}

static pid_t start_owner(void (*its_ending)(void)) {
    ending = its_ending;
    pid_t owner = start_child(be_owner);
    await_ready();
    assert_int_equal(state_of(sleeper), 'T');
    return owner;
}

static void start_bystander(void) {
    need_helpers();
    sleeper = start_sleeper("sleeper", 0);
}

static void assert_resumes(void) {
    assert_soon(state_of(sleeper) == 'S');
}

static pid_t helper_of(pid_t owner) {
    pid_t helper = child_named(owner, "pause-guardian");
    assert_true(helper > 0);
    return helper;
}

static void just_exit(void) {
    _exit(1);
}

static void crash(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise(SIGSEGV);
}

static void exec(void) {
    execlp("sleep", "sleep", "60", NULL);
}

/* Its child keeps every descriptor, and no fork handler runs. */
static void leave_a_child(void) {
    if (syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L) == 0)
        sleep_for_ever();
}

static void exec_and_leave_a_child(void) {
    leave_a_child();
    exec();
}

static void after_each_way_of_ending(void **state) {
    (void)state;
    start_bystander();
    void (*const endings[])(void) = {leave, just_exit,     crash,
                                     exec,  leave_a_child, exec_and_leave_a_child};
    for (size_t i = 0; i < LENGTH(endings); i++) {
        kill(start_owner(endings[i]), SIGUSR1);
        assert_resumes();
    }
}

static void after_signals_to_the_whole_group(void **state) {
    (void)state;
    start_bystander();
    const int signals[] = {SIGINT, SIGTERM, SIGKILL};
    for (size_t i = 0; i < LENGTH(signals); i++) {
        pid_t owner = start_owner(leave);
        kill(-owner, signals[i]);
        assert_int_equal(status_of(owner), 128 + signals[i]);
        assert_resumes();
    }
}

static void when_the_helper_is_killed_too(void **state) {
    (void)state;
    start_bystander();
    pid_t owner = start_owner(leave), helper = helper_of(owner);
    kill(owner, SIGSTOP); /* so that neither can act on the other's death */
    kill(helper, SIGSTOP);
    kill(helper, SIGKILL);
    kill(owner, SIGKILL);
    assert_resumes();
}

static void when_the_helper_was_stopped(void **state) {
    (void)state;
    start_bystander();
    pid_t owner = start_owner(leave), helper = helper_of(owner);
    kill(helper, SIGSTOP);
    assert_soon(state_of(helper) == 'T');
    kill(owner, SIGKILL);
    assert_resumes();
}

static void enter_and_leave_for_ever(void) {
    say_ready();
    for (;;) {
        enter();
        leave();
    }
}

/* Two owners share the process, and die at any point of their work. */
static void after_a_kill_at_any_moment(void **state) {
    (void)state;
    start_bystander();
    uint64_t seed = 6;
    for (int round = 0; round < 40; round++) {
        pid_t owners[] = {start_child(enter_and_leave_for_ever),
                          start_child(enter_and_leave_for_ever)};
        await_ready();
        await_ready();
        for (size_t i = 0; i < LENGTH(owners); i++) {
            usleep(random_below(&seed, 4000));
            kill(-owners[i], SIGKILL);
            assert_int_equal(status_of(owners[i]), 128 + SIGKILL);
        }
        assert_resumes();
    }
    usleep(300000); /* no helper stops it late */
    assert_resumes();
}

static void leave_with_a_warning(void) {
    REQUIRE(warns_of(conditions, "ran for part of the time"));
    leave();
}

static void while_the_owner_is_suspended(void **state) {
    (void)state;
    start_bystander();
    pid_t owner = start_owner(leave_with_a_warning);
    kill(owner, SIGSTOP);
    assert_resumes();
    kill(owner, SIGCONT);
    assert_soon(state_of(sleeper) == 'T');
    kill(owner, SIGUSR1);
    assert_int_equal(status_of(owner), 0);
    assert_resumes();
}

static void the_second_owner_takes_over(void **state) {
    (void)state;
    start_bystander();
    pid_t first = start_owner(leave);
    enter();
    assert_false(warns_of(conditions, ""));
    kill(first, SIGUSR1);
    assert_int_equal(status_of(first), 0);
    assert_int_equal(tallyho_conditions_prepare(conditions), 0);
    assert_int_equal(state_of(sleeper), 'T');
    assert_true(warns_of(conditions, text_of("%d (sleeper) ran", sleeper)));
    leave();
    assert_resumes();
}

static void a_killed_helper_fails_the_next_run(void **state) {
    (void)state;
    start_bystander();
    enter();
    pid_t helper = helper_of(getpid());
    kill(helper, SIGKILL);
    assert_soon(state_of(helper) == 'Z');
    assert_resumes();
    assert_int_equal(tallyho_conditions_prepare(conditions), -ECHILD);
    assert_contains(tallyho_error(), "pause-guardian was killed");
    assert_true(warns_of(conditions, "resumed early"));
    leave();
}

static void a_forked_child_cannot_resume_them(void **state) {
    (void)state;
    start_bystander();
    enter();
    assert_int_equal(status_of(start_child(leave)), 0);
    assert_int_equal(state_of(sleeper), 'T');
    assert_int_equal(tallyho_conditions_prepare(conditions), 0);
    assert_false(warns_of(conditions, ""));
    leave();
}

static void enter_unnoticed(void) {
    int ends[2];
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    REQUIRE(pipe2(ends, O_NONBLOCK) == 0);
    enter();
    close(ends[1]);
    REQUIRE(read(ends[0], &(char){0}, 1) == 0); /* the helper has no copy */
    REQUIRE(wait(NULL) < 0 && errno == ECHILD);
    leave();
    REQUIRE(waitpid(-1, NULL, __WALL | WNOHANG) < 0 && errno == ECHILD);
}

static void the_helper_keeps_apart(void **state) {
    (void)state;
    start_bystander();
    assert_int_equal(status_of(start_child(enter_unnoticed)), 0);
    pid_t helper = helper_of(start_owner(leave));
    assert_int_equal(getsid(helper), helper);
    char *words = read_file(text_of("/proc/%d/cmdline", helper));
    assert_string_equal(words, "pause-guardian");
    free(words);
}

int main(void) {
#define TEST(function) cmocka_unit_test_teardown(function, end_children)
    const struct CMUnitTest tests[] = {
        TEST(after_each_way_of_ending),          TEST(after_signals_to_the_whole_group),
        TEST(when_the_helper_is_killed_too),     TEST(when_the_helper_was_stopped),
        TEST(after_a_kill_at_any_moment),        TEST(while_the_owner_is_suspended),
        TEST(the_second_owner_takes_over),       TEST(a_killed_helper_fails_the_next_run),
        TEST(a_forked_child_cannot_resume_them), TEST(the_helper_keeps_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
