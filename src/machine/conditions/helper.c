#include "machine/conditions/helper.h"

#include "base/error.h"
#include "base/process.h"
#include "machine/processes.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The channel closes when the owner ends or calls exec, unless a forked child still has a copy. So
 * the owner also holds a lock on a file, which no child inherits. */
static int take_owner_lock(void) {
    int lock_file = memfd_create("helper-owner-lock", MFD_CLOEXEC);
    if (lock_file < 0 || fcntl(lock_file, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return lock_file;
    close(lock_file);
    return -1;
}

static bool is_locked(int lock_file) {
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(lock_file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static bool send_word(int channel) {
    return send(channel, "", 1, MSG_NOSIGNAL) == 1;
}

static bool receive_word(int channel) {
    char word;
    ssize_t length;
    while ((length = recv(channel, &word, 1, 0)) < 0 && errno == EINTR)
        continue;
    return length == 1;
}

enum th_helper_event th_helper_await(const struct th_helper *helper) {
    if (poll(&(struct pollfd){.fd = helper->channel, .events = POLLIN}, 1, HELPER_TICK_MS) > 0)
        return receive_word(helper->channel) ? HELPER_ASKED : HELPER_CLOSED;
    return is_locked(helper->lock_file) ? HELPER_TICK : HELPER_CLOSED;
}

void th_helper_answer(const struct th_helper *helper) {
    send_word(helper->channel);
}

/* The command line too, which is what `pkill -f` looks at. */
static void take_name(const char *name) {
    prctl(PR_SET_NAME, name);
    pid_t self = getpid();
    uint64_t start = th_task_field(self, STAT_ARG_START), end = th_task_field(self, STAT_ARG_END);
    if (start && start < end) {
        memset((char *)start, 0, end - start);
        snprintf((char *)start, end - start, "%s", name);
    }
}

static void close_others(const struct th_helper *helper, const struct th_helper_job *job) {
    struct th_listing files;
    th_listing_open(&files, "/proc/self/fd");
    for (int file; th_listing_next(&files, &file);)
        if (file != files.folder && file != helper->channel && file != helper->lock_file &&
            !(job->needs_file && job->needs_file(file, job->context)))
            close(file);
}

static __attribute__((noreturn)) void be_helper(const struct th_helper *helper,
                                                const struct th_helper_job *job) {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGCONT); /* in case someone has stopped us */
    close_others(helper, job);
    take_name(job->name);
    if (chdir("/") == 0) { /* so as to keep no file system busy */
        th_helper_answer(helper);
        job->run(helper, job->context);
    }
    syscall(SYS_exit_group, 0);
    __builtin_unreachable();
}

static int spawn(struct th_helper *helper, const struct th_helper_job *job) {
    int ends[2];
    helper->lock_file = take_owner_lock();
    if (helper->lock_file < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return th_fail_errno("cannot start %s", job->name);
    helper->pid = th_fork_hidden();
    helper->channel = ends[helper->pid == 0];
    if (helper->pid == 0) {
        close(ends[0]);
        be_helper(helper, job);
    }
    helper->pidfd = helper->pid > 0 ? th_pidfd_open(helper->pid) : -1;
    int status = helper->pidfd < 0 ? th_fail_errno("cannot start %s", job->name) : 0;
    close(ends[1]);
    if (status == 0 && !receive_word(helper->channel))
        return FAIL(ECHILD, "%s ended as soon as it began", job->name);
    return status;
}

int th_helper_start(struct th_helper *helper, const struct th_helper_job *job) {
    *helper = (struct th_helper){.owner = getpid(), .pidfd = -1, .channel = -1};
    int status = spawn(helper, job);
    if (status < 0)
        th_helper_close(helper);
    return status;
}

bool th_helper_ask(const struct th_helper *helper) {
    th_pidfd_signal(helper->pidfd, SIGCONT);
    return send_word(helper->channel) && receive_word(helper->channel);
}

bool th_helper_is_alive(const struct th_helper *helper) {
    return !th_pidfd_has_ended(helper->pidfd);
}

void th_helper_close(struct th_helper *helper) {
    if (!helper->owner)
        return;
    if (helper->owner == getpid() && helper->pid > 0) {
        shutdown(helper->channel, SHUT_RDWR);
        th_pidfd_signal(helper->pidfd, SIGCONT);
        th_child_reap(helper->pid);
    }
    const int files[] = {helper->pidfd, helper->channel, helper->lock_file};
    for (size_t i = 0; i < LENGTH(files); i++)
        if (files[i] >= 0)
            close(files[i]);
    *helper = (struct th_helper){0};
}

void *th_helper_memory(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}
