#include "count/command.h"

#include "base/error.h"
#include "base/exec.h"
#include "count/sources/unreaped.h"

#include <stdlib.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static bool fix_addresses(void) {
    enum { JUST_ASK = -1 };
    return personality((unsigned)personality((unsigned)JUST_ASK) | ADDR_NO_RANDOMIZE) >= 0;
}

static __attribute__((noreturn)) void
be_child(int channel, char *const *words, const sigset_t *mask, const struct sigaction *on_child) {
    bool fixes_addresses;
    struct th_exec exec;
    const char *path = th_program_find(words[0], X_OK) ?: words[0];
    th_exec_prepare(&exec);
    if (read(channel, &fixes_addresses, sizeof fixes_addresses) > 0) {
        if (fixes_addresses)
            fix_addresses();
        sigaction(SIGCHLD, on_child, NULL);
        sigprocmask(SIG_SETMASK, mask, NULL);
        th_exec_reporting(&exec, path, words, channel);
        int code = errno;
        send(channel, &code, sizeof code, MSG_NOSIGNAL);
    }
    _exit(STATUS_OWN_FAILURE);
}

/* A shell that has replaced itself with us leaves us its background jobs. */
static int find_strangers(struct th_ids *strangers) {
    siginfo_t child;
    if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) != 0)
        return 0;
    return th_process_tree(getpid(), NULL, strangers);
}

/* Not vfork(): the child's peak memory would start from ours. */
int th_command_prepare(struct th_command *command, char *const *words, const sigset_t *child_mask) {
    *command = (struct th_command){.channel = -1};
    struct sigaction on_child;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* an orphan's resource usage comes to whoever reaps it */
    int channel[2], status = find_strangers(&command->family.strangers);
    if (status < 0)
        return status;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0)
        return th_fail_errno("cannot start the command");
    command->pid = fork();
    if (command->pid == 0) {
        close(channel[0]);
        be_child(channel[1], words, child_mask, &on_child);
    }
    status = command->pid < 0 ? th_fail_errno("cannot start the command") : 0;
    close(channel[1]);
    command->channel = channel[0];
    return status;
}

/* Some seccomp filters deny it. Trying changes nothing for us, since we call no exec. */
bool th_command_can_fix_addresses(void) {
    return fix_addresses();
}

void th_command_start(struct th_command *command, bool fixes_addresses) {
    send(command->channel, &fixes_addresses, sizeof fixes_addresses, MSG_NOSIGNAL);
}

/* The channel closes by itself at a successful exec. */
int th_command_await_exec(struct th_command *command) {
    int code = 0;
    struct rusage *usage = &command->family.before_exec;
    if (recv(command->channel, usage, sizeof *usage, MSG_WAITALL) < 0 ||
        recv(command->channel, &code, sizeof code, 0) < 0)
        code = errno;
    if (code != 0)
        return FAIL(code, "%s", th_error_words(code));
    close(command->channel);
    command->channel = -1;
    command->family.is_running = true;
    return 0;
}

static void add_usage(struct rusage *total, const struct rusage *more) {
    timeradd(&total->ru_utime, &more->ru_utime, &total->ru_utime);
    timeradd(&total->ru_stime, &more->ru_stime, &total->ru_stime);
    total->ru_minflt += more->ru_minflt;
    total->ru_majflt += more->ru_majflt;
    total->ru_nvcsw += more->ru_nvcsw;
    total->ru_nivcsw += more->ru_nivcsw;
    total->ru_maxrss = MAX(total->ru_maxrss, more->ru_maxrss);
}

bool th_command_reap(struct th_command *command) {
    struct th_family *family = &command->family;
    struct rusage usage;
    int status;
    pid_t pid;
    th_unreaped_before_reaping(family->unreaped);
    while ((pid = wait4(-1, &status, WNOHANG, &usage)) > 0) {
        if (WIFSTOPPED(status)) /* one that has asked us to trace it */
            continue;
        if (!th_ids_contain(&family->strangers, pid))
            add_usage(&family->reaped, &usage);
        if (pid == command->pid) {
            command->has_ended = family->has_command_ended = true;
            command->wait_status = status;
        }
    }
    family->is_running = pid == 0;
    return command->has_ended;
}

void th_command_add_own_signals(sigset_t *signals) {
    sigaddset(signals, SIGUSR1);
    sigaddset(signals, SIGUSR2);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(signals, number);
}

/* The terminal sends Ctrl-C to the command as well as to us, but a hang-up only to the leader of
 * the session. A signal from the command itself was not meant to come back. */
void th_command_pass_on(const struct th_command *command, int number, int code, pid_t sender) {
    if (code == SI_KERNEL ? number == SIGHUP && getsid(0) == getpid() : sender != command->pid)
        kill(command->pid, number);
}

int th_command_exit_status(const struct th_command *command) {
    int status = command->wait_status;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void th_command_close(struct th_command *command) {
    if (command->channel >= 0) {
        close(command->channel);
        if (command->pid > 0)
            waitpid(command->pid, NULL, 0);
    }
    free(command->family.strangers.ids);
}
