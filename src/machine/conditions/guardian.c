#include "machine/conditions/guardian.h"

#include "base/error.h"
#include "machine/conditions/tasks.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The channel closes when the owner ends or calls exec, unless a forked child still has a copy. So
 * the owner also holds a lock on a file, the lease, which no child inherits. */
static int take_lease(void) {
    int lease = memfd_create("guardian-lease", MFD_CLOEXEC);
    if (lease < 0 || fcntl(lease, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return lease;
    close(lease);
    return -1;
}

static bool is_leased(int lease) {
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(lease, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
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

enum th_guardian_event th_guardian_await(const struct th_guardian *guardian) {
    if (poll(&(struct pollfd){.fd = guardian->channel, .events = POLLIN}, 1, GUARDIAN_TICK_MS) > 0)
        return receive_word(guardian->channel) ? GUARDIAN_ASKED : GUARDIAN_DISMISSED;
    return is_leased(guardian->lease) ? GUARDIAN_TICK : GUARDIAN_DISMISSED;
}

void th_guardian_answer(const struct th_guardian *guardian) {
    send_word(guardian->channel);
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

static void close_others(const struct th_guardian *guardian, const struct th_duty *duty) {
    struct th_listing files;
    th_listing_open(&files, "/proc/self/fd");
    for (int file; th_listing_next(&files, &file);)
        if (file != files.folder && file != guardian->channel && file != guardian->lease &&
            !(duty->needs_file && duty->needs_file(file, duty->context)))
            close(file);
}

static __attribute__((noreturn)) void be_guardian(const struct th_guardian *guardian,
                                                  const struct th_duty *duty) {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGCONT); /* in case someone has stopped us */
    close_others(guardian, duty);
    take_name(duty->name);
    if (chdir("/") == 0) { /* so as to keep no file system busy */
        th_guardian_answer(guardian);
        duty->perform(guardian, duty->context);
    }
    syscall(SYS_exit_group, 0);
    __builtin_unreachable();
}

/* Unlike fork(), this runs none of the program's handlers, and its child sends no SIGCHLD. */
static pid_t fork_unseen(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (pid != 0)
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

static int spawn(struct th_guardian *guardian, const struct th_duty *duty) {
    int ends[2];
    guardian->lease = take_lease();
    if (guardian->lease < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return th_fail_errno("cannot start %s", duty->name);
    guardian->pid = fork_unseen();
    guardian->channel = ends[guardian->pid == 0];
    if (guardian->pid == 0) {
        close(ends[0]);
        be_guardian(guardian, duty);
    }
    guardian->pidfd = guardian->pid > 0 ? th_pidfd_open(guardian->pid) : -1;
    int status = guardian->pidfd < 0 ? th_fail_errno("cannot start %s", duty->name) : 0;
    close(ends[1]);
    if (status == 0 && !receive_word(guardian->channel))
        return FAIL(ECHILD, "%s ended as soon as it began", duty->name);
    return status;
}

int th_guardian_start(struct th_guardian *guardian, const struct th_duty *duty) {
    *guardian = (struct th_guardian){.owner = getpid(), .pidfd = -1, .channel = -1};
    int status = spawn(guardian, duty);
    if (status < 0)
        th_guardian_close(guardian);
    return status;
}

bool th_guardian_ask(const struct th_guardian *guardian) {
    th_pidfd_signal(guardian->pidfd, SIGCONT);
    return send_word(guardian->channel) && receive_word(guardian->channel);
}

bool th_guardian_is_alive(const struct th_guardian *guardian) {
    return !th_pidfd_has_ended(guardian->pidfd);
}

void th_guardian_close(struct th_guardian *guardian) {
    if (!guardian->owner)
        return;
    if (guardian->owner == getpid() && guardian->pid > 0) {
        shutdown(guardian->channel, SHUT_RDWR);
        th_pidfd_signal(guardian->pidfd, SIGCONT);
        while (waitpid(guardian->pid, NULL, (int)__WCLONE) < 0 && errno == EINTR)
            continue;
    }
    const int files[] = {guardian->pidfd, guardian->channel, guardian->lease};
    for (size_t i = 0; i < LENGTH(files); i++)
        if (files[i] >= 0)
            close(files[i]);
    *guardian = (struct th_guardian){0};
}

void *th_guardian_memory(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}
