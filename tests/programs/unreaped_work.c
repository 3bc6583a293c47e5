/* Children whose resource usage the kernel drops. Each writes its own on stdout as it ends: its CPU
 * and user time in ns, its faults and switches, and its peak memory in bytes. */
#include "scenarios.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

static long cpu_ns(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * 1000000000 + used.tv_nsec;
}

static void work(size_t pages, long ms) {
    touch(fresh_pages(pages), pages);
    while (cpu_ns() < ms * 1000000)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    for (int i = 0; i < 10; i++)
        usleep(10);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    dprintf(STDOUT_FILENO, "%ld %ld %ld %ld %ld\n", cpu_ns(),
            usage.ru_utime.tv_sec * 1000000000 + usage.ru_utime.tv_usec * 1000,
            usage.ru_minflt + usage.ru_majflt, usage.ru_nvcsw, usage.ru_maxrss * 1024);
}

static void work_long(void) {
    work((32 << 20) / (size_t)getpagesize(), 150);
}

/* With SIGCHLD ignored, this ends when the last child has. */
static void await_children(void) {
    while (wait(NULL) > 0 || errno == EINTR)
        continue;
}

static void run_child(void) {
    if (fork() == 0) {
        work_long();
        _exit(0);
    }
    await_children();
}

static void ignoring(void) {
    signal(SIGCHLD, SIG_IGN);
    run_child();
}

static void not_waiting(void) {
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDWAIT}, NULL);
    run_child();
}

static void many_brief(void) {
    signal(SIGCHLD, SIG_IGN);
    for (int i = 0; i < 40; i++) {
        if (fork() == 0) {
            work(200, 2);
            _exit(0);
        }
        await_children();
    }
}

static void subreaper(void) {
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    signal(SIGCHLD, SIG_IGN);
    if (fork() == 0) {
        if (fork() == 0)
            work_long();
        _exit(0);
    }
    await_children();
}

/* The worker is killed when the first process of its namespace ends. */
static void in_namespace(void) {
    if (unshare(CLONE_NEWPID) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0)
        exit(77);
    if (fork() == 0) {
        int done[2];
        CHECK(pipe(done) == 0);
        if (fork() == 0) {
            work_long();
            close(done[1]);
            pause();
        }
        close(done[1]);
        _exit(read(done[0], done, 1) == 0 ? 0 : 1);
    }
    await_children();
    _exit(0); /* a sanitizer could start no helper here */
}

/* The child is a zombie when its parent ends. */
static void leaving_zombie(void) {
    if (fork() == 0) {
        work_long();
        _exit(0);
    }
    CHECK(waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        {"ignoring", ignoring},      {"not-waiting", not_waiting},
        {"many-brief", many_brief},  {"subreaper", subreaper},
        {"namespace", in_namespace}, {"zombie", leaving_zombie},
        {"waiting", run_child},      {0}};
    return play(scenarios, argc, argv);
}
