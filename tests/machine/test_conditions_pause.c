/* Which processes are paused, and which are refused. Guards are tried only on our own children. */
#include "machine/conditions/conditions.h"
#include "machine/processes.h"
#include "support/bystanders.h"
#include "support/records.h"
#include "support/shell.h"
#include "support/testing.h"

#include <errno.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static tallyho_conditions *conditions;
static pid_t sleeper;

static void enter(const char *list) {
    need_helpers();
    if (tallyho_conditions_enter(&conditions, OPTIONS(.pause = list)) < 0)
        fail_msg("%s", tallyho_error());
}

static void leave(void) {
    tallyho_conditions_leave(conditions);
    conditions = NULL;
}

static int clean_up(void **state) {
    leave();
    return end_children(state);
}

static bool is_refused(const char *list, int code, const char *words) {
    return tallyho_conditions_enter(&conditions, OPTIONS(.pause = list)) == -code && !conditions &&
           strstr(tallyho_error(), words);
}

#define assert_refused(list, code, words)                                                          \
    if (!is_refused(list, code, words))                                                            \
    fail_msg("%s gave: %s", list, tallyho_error())

/* What the kernel tells a parent, without waiting: CLD_STOPPED, CLD_CONTINUED or 0. */
static int news_of(pid_t child) {
    siginfo_t news = {0};
    waitid(P_PID, (id_t)child, &news, WSTOPPED | WCONTINUED | WNOHANG);
    return news.si_code;
}

static void stops_every_thread_until_it_leaves(void **state) {
    (void)state;
    sleeper = start_sleeper("sleeper", 8);
    enter(text_of("%d", sleeper));
    struct th_ids threads = {0};
    th_process_threads(sleeper, &threads);
    assert_true(threads.count >= 9);
    for (size_t i = 0; i < threads.count; i++)
        assert_int_equal(state_of(threads.ids[i]), 'T');
    assert_soon(news_of(sleeper) == CLD_STOPPED);
    leave();
    assert_int_equal(news_of(sleeper), CLD_CONTINUED);
    assert_refused(text_of("%d", threads.ids[1]), EINVAL, "it is a thread; give its process");
    free(threads.ids);
}

static void end_main_thread(void) {
    REQUIRE(pthread_create(&(pthread_t){0}, NULL, sleep_in_thread, NULL) == 0);
    syscall(SYS_exit, 0);
}

static void stops_one_whose_main_thread_has_ended(void **state) {
    (void)state;
    sleeper = start_child(end_main_thread);
    assert_soon(state_of(sleeper) == 'Z');
    enter(text_of("%d", sleeper));
    assert_soon(news_of(sleeper) == CLD_STOPPED);
}

static void wait_for_a_child(void) {
    if (syscall(SYS_clone, (long)(CLONE_VFORK | SIGCHLD), 0L, 0L, 0L, 0L) == 0)
        sleep_for_ever();
    sleep_for_ever();
}

static void one_that_is_blocked_stops_when_it_wakes(void **state) {
    (void)state;
    need_helpers();
    sleeper = start_child(wait_for_a_child);
    pid_t child = 0;
    assert_soon((child = child_named(sleeper, "test_conditions")) && state_of(sleeper) == 'D');
    if (th_task_thread_states(sleeper).going > 1)
        skip_because("a sanitizer has added a thread, which is not blocked");
    enter(text_of("%d", sleeper));
    kill(child, SIGKILL);
    assert_soon(news_of(sleeper) == CLD_STOPPED);
}

/* Whether or not the signal has arrived yet. */
static void one_that_was_stopped_stays_stopped(void **state) {
    (void)state;
    sleeper = start_sleeper("sleeper", 2);
    pid_t other = start_sleeper("other", 0);
    kill(sleeper, SIGSTOP);
    enter(text_of("%d,%d", sleeper, other));
    json_auto_t *description = described(conditions);
    json_t *json = at(description, "conditions");
    leave();
    assert_soon(news_of(sleeper) == CLD_STOPPED);
    assert_int_equal(news_of(other), CLD_CONTINUED);
    assert_int_equal(json_array_size(at(json, "already_stopped")), 1);
    assert_int_equal(number_at(json, "already_stopped/0"), sleeper);
    assert_int_equal(number_at(json, "paused/1"), other);
    assert_string_equal(text_at(json, "paused_names/1"), "other");
}

static void assert_pauses(const char *list, pid_t a, pid_t b) {
    enter(list);
    json_auto_t *description = described(conditions);
    json_t *json = at(description, "conditions");
    assert_int_equal(json_array_size(at(json, "paused")), 2);
    assert_int_equal(state_of(a), 'T');
    assert_int_equal(state_of(b), 'T');
    leave();
}

static void takes_lists_as_people_type_them(void **state) {
    (void)state;
    pid_t a = start_sleeper("sleeper", 0), b = start_sleeper("sleeper", 0);
    const char *const joints[] = {",", " ", ", ", " , ", "\n", "\r\n", "\t", ",,"};
    for (size_t i = 0; i < LENGTH(joints); i++)
        assert_pauses(text_of(" %d%s%d%s%d\n", a, joints[i], b, joints[i], a), a, b);
}

static void takes_exact_names(void **state) {
    (void)state;
    char name[16], longer[16], spaced[16];
    snprintf(name, sizeof name, "th%d", getpid());
    snprintf(longer, sizeof longer, "th%dx", getpid());
    snprintf(spaced, sizeof spaced, "th%d) (T", getpid());
    pid_t a = start_sleeper(name, 0), b = start_sleeper(name, 0);
    pid_t c = start_sleeper(longer, 0), d = start_sleeper(spaced, 0);
    assert_pauses(name, a, b);
    assert_pauses(text_of("%d %s", d, longer), c, d);
    assert_pauses(text_of("%s, %d", spaced, c), c, d);
    assert_refused(text_of("%sy", name), ESRCH, "no process has exactly that name");
}

static char script[64];

static void run_script(void) {
    execl(script, script, NULL);
}

/* The script starts no command, since a shell that is in vfork() cannot stop until it wakes. */
static void tells_long_names_apart(void **state) {
    (void)state;
    const char text[] = "#!/bin/sh\n: >started\nread line <silent\n";
    snprintf(script, sizeof script, "./th%d-has-a-long-name", getpid());
    write_file(script, text, sizeof text - 1);
    chmod(script, 0700);
    mkfifo("silent", 0600);
    sleeper = start_child(run_script);
    assert_soon(access("started", F_OK) == 0 && state_of(sleeper) == 'S');
    assert_refused(text_of("%s-too", script + 2), ESRCH, "no process");
    enter(script + 2);
    assert_soon(news_of(sleeper) == CLD_STOPPED);
}

static void do_nothing(void) {
}

static void be_traced(void) {
    ptrace(PTRACE_TRACEME, 0, NULL, NULL);
    say_ready();
    sleep_for_ever();
}

static void a_refusal_signals_nobody(void **state) {
    (void)state;
    need_helpers();
    sleeper = start_sleeper("sleeper", 0);
    pid_t zombie = start_child(do_nothing), traced = start_child(be_traced);
    await_ready();
    waitid(P_PID, (id_t)zombie, &(siginfo_t){0}, WEXITED | WNOWAIT); /* for all its threads */
    assert_refused(text_of("%d,%d", sleeper, zombie), EINVAL, "it has ended");
    assert_refused(text_of("%d,%d", sleeper, traced), EBUSY, "it is being traced");
    assert_refused(text_of("%d,99999999", sleeper), ESRCH, "99999999: there is no such process");
    assert_refused(text_of("%lld", (1LL << 32) + sleeper), ESRCH, "no such process");
    assert_refused(" ,\n", EINVAL, "is empty");
    assert_int_equal(news_of(sleeper), 0);
}

static void try_as_nobody(void) {
    REQUIRE(setuid(65534) == 0);
    REQUIRE(is_refused(text_of("%d", sleeper), EPERM, "no permission; run as its user"));
}

static void refuses_another_users(void **state) {
    (void)state;
    need_helpers();
    if (geteuid() != 0)
        skip_because("it takes root to be two users");
    sleeper = start_sleeper("sleeper", 0);
    assert_int_equal(status_of(start_child(try_as_nobody)), 0);
}

static pid_t grandparent;

static void try_own_family(void) {
    REQUIRE(is_refused(text_of("%d", getpid()), EINVAL, "this process itself"));
    REQUIRE(is_refused(text_of("%d", getppid()), EINVAL, "an ancestor"));
    REQUIRE(is_refused(text_of("%d", grandparent), EINVAL, "an ancestor"));
    char name[16];
    snprintf(name, sizeof name, "th%d", grandparent);
    REQUIRE(is_refused(name, EINVAL, "cannot pause process"));
    pid_t namesake = start_sleeper(name, 0);
    REQUIRE(tallyho_conditions_enter(&conditions, OPTIONS(.pause = name)) == 0);
    REQUIRE(state_of(namesake) == 'T' && state_of(grandparent) != 'T');
    leave();
}

static void be_parent(void) {
    _exit(status_of(start_child(try_own_family)));
}

static void be_grandparent(void) {
    grandparent = getpid();
    pthread_setname_np(pthread_self(), text_of("th%d", grandparent));
    _exit(status_of(start_child(be_parent)));
}

static void refuses_itself_and_its_ancestors(void **state) {
    (void)state;
    need_helpers();
    assert_int_equal(status_of(start_child(be_grandparent)), 0);
}

static void try_init_and_groups(void) {
    REQUIRE(is_refused("1", EINVAL, "it is init"));
    REQUIRE(is_refused("0", EINVAL, "process ids start at 1"));
    REQUIRE(is_refused("-1", EINVAL, "process groups cannot"));
    sleeper = start_sleeper("sleeper", 0);
    tallyho_conditions *first;
    REQUIRE(tallyho_conditions_enter(&first, OPTIONS(.pause = "sleeper")) == 0);
    REQUIRE(is_refused("pause-guardian", EINVAL, "to resume other"));
}

static void refuses_init_groups_and_helpers(void **state) {
    (void)state;
    run_in_namespace(try_init_and_groups);
}

static void start_with_id(pid_t pid) {
    struct clone_args arguments = {
        .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
    long child = syscall(SYS_clone3, &arguments, sizeof arguments);
    if (child == 0)
        sleep_for_ever();
    REQUIRE(child == pid);
}

/* The newcomer gets neither the next SIGSTOP, nor a SIGCONT from us or from the kernel. */
static void reuse_an_id(void) {
    for (int kills_helper = 0; kills_helper < 2; kills_helper++) {
        sleeper = start_sleeper("sleeper", 0);
        REQUIRE(tallyho_conditions_enter(&conditions, OPTIONS(.pause = text_of("%d", sleeper))) ==
                0);
        end_children(NULL);
        start_with_id(sleeper);
        REQUIRE(tallyho_conditions_prepare(conditions) == 0);
        REQUIRE(state_of(sleeper) != 'T');
        kill(sleeper, SIGSTOP);
        REQUIRE(waitpid(sleeper, NULL, WUNTRACED) == sleeper);
        if (kills_helper)
            kill(child_named(getpid(), "pause-guardian"), SIGKILL);
        leave();
        REQUIRE(news_of(sleeper) == 0 && state_of(sleeper) == 'T');
    }
}

static void never_signals_a_reused_id(void **state) {
    (void)state;
    run_in_namespace(reuse_an_id);
}

int main(void) {
#define TEST(function) cmocka_unit_test_teardown(function, clean_up)
    const struct CMUnitTest tests[] = {
        TEST(stops_every_thread_until_it_leaves),
        TEST(stops_one_whose_main_thread_has_ended),
        TEST(one_that_is_blocked_stops_when_it_wakes),
        TEST(one_that_was_stopped_stays_stopped),
        TEST(takes_lists_as_people_type_them),
        TEST(takes_exact_names),
        TEST(tells_long_names_apart),
        TEST(a_refusal_signals_nobody),
        TEST(refuses_another_users),
        TEST(refuses_itself_and_its_ancestors),
        TEST(refuses_init_groups_and_helpers),
        TEST(never_signals_a_reused_id),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
