#include "watch.h"

#include "base/error.h"
#include "base/files.h"
#include "count/sources/unreaped.h"
#include "machine/clock.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

static struct watch *open_watch;

static int check_process(pid_t pid) {
    char status[1024];
    if (!th_read_text(status, sizeof status, "/proc/%d/status", pid))
        return errno == ENOENT || errno == ESRCH ? FAIL(ESRCH, "there is no process %d", pid)
                                                 : th_fail_errno("cannot look at process %d", pid);
    pid_t leader = (pid_t)th_status_field(status, "Tgid");
    if (leader != pid)
        return FAIL(EINVAL, "%d is a thread; name its process, %d", pid, leader);
    return pid == getpid() ? FAIL(EINVAL, "process %d is tallyho itself", pid) : 0;
}

int watch_open(struct watch *watch, pid_t process) {
    *watch = (struct watch){.process = process, .signals = -1, .process_end = -1};
    if (process) {
        int status = check_process(process);
        if (status < 0)
            return status;
        /* Before Linux 5.3 this fails, and we see the end only at the next deadline. */
        watch->process_end = th_pidfd_open(process);
    }
    sigset_t signals;
    th_signals_block(&signals, true, &watch->mask_before);
    watch->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    open_watch = watch;
    return watch->signals < 0 ? th_fail_errno("cannot wait for signals") : 0;
}

/* Returns whether one of them ends the measurement. */
static bool take_signals(struct watch *watch) {
    struct signalfd_siginfo signal;
    while (read(watch->signals, &signal, sizeof signal) == sizeof signal) {
        int number = (int)signal.ssi_signo;
        if (number == SIGCHLD)
            continue;
        if (!watch->command)
            return true;
        th_signal_pass_on(watch->command->pid, number, signal.ssi_code, (pid_t)signal.ssi_pid);
    }
    return watch->command && th_command_reap(watch->command);
}

static bool has_process_ended(const struct watch *watch, const struct pollfd *end) {
    if (watch->command || !watch->process)
        return false;
    return watch->process_end >= 0 ? end->revents != 0 : check_process(watch->process) == -ESRCH;
}

bool watch_wait(struct watch *watch, uint64_t deadline_ns, int other) {
    for (;;) {
        uint64_t poll_ns = th_unreaped_poll(watch->command ? watch->command->unreaped : NULL);
        uint64_t wake_ns = MIN(deadline_ns, poll_ns);
        uint64_t left_ns = wake_ns - MIN(wake_ns, th_system_ns(CLOCK_MONOTONIC));
        struct timespec left = {(time_t)(left_ns / NS_PER_SECOND), (long)(left_ns % NS_PER_SECOND)};
        struct pollfd events[] = {{watch->signals, POLLIN, 0},
                                  {watch->command ? -1 : watch->process_end, POLLIN, 0},
                                  {other, POLLIN, 0}};
        int ready = ppoll(events, LENGTH(events), wake_ns == NO_DEADLINE ? NULL : &left, NULL);
        if (take_signals(watch) || has_process_ended(watch, &events[1]))
            return true;
        if (((ready == 0 || left_ns == 0) && wake_ns == deadline_ns) || events[2].revents)
            return false;
    }
}

void watch_outlast_command(void) {
    const struct th_command *command = open_watch ? open_watch->command : NULL;
    if (command && command->has_processes && !command->has_ended)
        watch_wait(open_watch, NO_DEADLINE, -1);
}

void watch_close(struct watch *watch) {
    open_watch = NULL;
    if (watch->signals > STDERR_FILENO)
        close(watch->signals);
    if (watch->process_end > STDERR_FILENO)
        close(watch->process_end);
}
