#include "support/bystanders.h"

#include "machine/processes.h"
#include "support/testing.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANNOT = 77 };

static pid_t children[64];
static size_t child_count;
static int ready[2] = {-1, -1};

pid_t start_child(void (*part)(void)) {
    REQUIRE(child_count < LENGTH(children) && (ready[0] >= 0 || pipe(ready) == 0));
    fflush(NULL);
    pid_t pid = fork();
    REQUIRE(pid >= 0);
    if (pid > 0)
        return children[child_count++] = pid;
    child_count = 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid();
    signal(SIGINT, SIG_DFL);
    signal(SIGSEGV, SIG_DFL); /* not cmocka's handler */
    part();
    _exit(0);
}

void sleep_for_ever(void) {
    for (;;)
        pause();
}

void *sleep_in_thread(void *unused) {
    (void)unused;
    sleep_for_ever();
}

static const char *sleeper_name;
static int sleeper_threads;

static void be_sleeper(void) {
    prctl(PR_SET_NAME, sleeper_name);
    for (int i = 0; i < sleeper_threads; i++)
        REQUIRE(pthread_create(&(pthread_t){0}, NULL, sleep_in_thread, NULL) == 0);
    say_ready();
    sleep_for_ever();
}

pid_t start_sleeper(const char *name, int threads) {
    sleeper_name = name;
    sleeper_threads = threads;
    pid_t pid = start_child(be_sleeper);
    await_ready();
    struct th_ids ids = {0};
    th_process_threads(pid, &ids);
    for (size_t i = 0; i < ids.count; i++) /* one that is in a page fault would stop late */
        assert_soon(state_of(ids.ids[i]) == 'S');
    free(ids.ids);
    return pid;
}

int status_of(pid_t child) {
    int status = 0;
    assert_soon(waitpid(child, &status, WNOHANG) == child);
    for (size_t i = 0; i < child_count; i++)
        if (children[i] == child)
            children[i] = children[--child_count];
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

/* Until a child is reaped, its id is that of its own group and of no other. */
int end_children(void **state) {
    (void)state;
    while (child_count > 0) {
        kill(-children[0], SIGKILL);
        kill(children[0], SIGKILL);
        status_of(children[0]);
    }
    return 0;
}

void require(bool holds, const char *condition, int line) {
    if (holds)
        return;
    dprintf(STDERR_FILENO, "line %d: %s does not hold; last error: %s\n", line, condition,
            tallyho_error());
    _exit(99);
}

void say_ready(void) {
    REQUIRE(write(ready[1], "", 1) == 1);
}

void await_ready(void) {
    assert_int_equal(poll(&(struct pollfd){.fd = ready[0], .events = POLLIN}, 1, 20000), 1);
    assert_int_equal(read(ready[0], &(char){0}, 1), 1);
}

char state_of(pid_t pid) {
    struct th_process process;
    return th_process_read(pid, &process) ? process.state : 0;
}

pid_t child_named(pid_t parent, const char *name) {
    struct th_ids tree = {0};
    th_process_tree(parent, NULL, &tree);
    pid_t found = 0;
    for (size_t i = 0; i < tree.count; i++) {
        struct th_process process;
        if (th_process_read(tree.ids[i], &process) && process.parent == parent &&
            strcmp(process.name, name) == 0)
            found = process.pid;
    }
    free(tree.ids);
    return found;
}

const char *text_of(const char *format, ...) {
    static char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

void need_helpers(void) {
    if (getenv("TALLYHO_TEST_EMULATOR"))
        skip_because("qemu-user cannot start a child that sends no SIGCHLD");
}

static void try_realtime(void) {
    _exit(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){2}) != 0);
}

void need_realtime(void) {
    need_helpers();
    if (status_of(start_child(try_realtime)) != 0)
        skip_because("this user cannot have real-time priority");
}

static void (*namespace_part)(void);

static void pass_status_on(void (*part)(void)) {
    int status;
    REQUIRE(waitpid(start_child(part), &status, 0) > 0 && WIFEXITED(status));
    _exit(WEXITSTATUS(status));
}

static void be_init(void) {
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("proc", "/proc", "proc", 0, NULL) != 0)
        _exit(CANNOT);
    pass_status_on(namespace_part);
}

static void make_namespace(void) {
    if (unshare(CLONE_NEWPID | CLONE_NEWNS) != 0)
        _exit(CANNOT);
    pass_status_on(be_init);
}

void run_in_namespace(void (*part)(void)) {
    need_helpers();
    namespace_part = part;
    int status = status_of(start_child(make_namespace));
    if (status == CANNOT)
        skip_because("this user cannot make a PID namespace");
    assert_int_equal(status, 0);
}
