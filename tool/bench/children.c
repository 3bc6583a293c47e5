#include "bench/children.h"

#include "base/error.h"
#include "count/sources/unreaped.h"
#include "machine/conditions/noise.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ERROR_BYTES_KEPT = 32 << 10 };

#define TIDY_EVERY_NS (100 * NS_PER_MS)
#define GRACE_NS NS_PER_SECOND      /* for an interrupted command to clean up */
#define LONG_RUN_NS (5 * NS_PER_MS) /* long enough to be worth a look in /proc */

/* The launcher comes first, so that commands get the signals as we did. */
int th_children_open(struct th_children *children) {
    *children = (struct th_children){0};
    int status = th_launcher_open(&children->launcher);
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    static const int always[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM};
    sigemptyset(&children->signals);
    for (size_t i = 0; i < LENGTH(always); i++)
        sigaddset(&children->signals, always[i]);
    struct sigaction on_hangup;
    if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&children->signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &children->signals, NULL);
    return status;
}

void th_children_pass_signals_on(struct th_children *children) {
    children->passes_signals_on = true;
    th_command_add_own_signals(&children->signals);
    sigprocmask(SIG_BLOCK, &children->signals, NULL);
}

void th_children_close(struct th_children *children) {
    th_launcher_close(&children->launcher);
    free(children->command.family.strangers.ids);
}

/* A script may signal its whole group as it ends, which is no reason to stop. */
static void pass_on(struct th_children *children, const siginfo_t *signal) {
    int number = signal->si_signo;
    if (children->command.pid && !children->command.has_ended)
        th_command_pass_on(&children->command, number, signal->si_code, signal->si_pid);
    if ((number == SIGINT || number == SIGQUIT || number == SIGTERM || number == SIGHUP) &&
        (signal->si_code == SI_KERNEL || signal->si_pid != children->command.pid))
        children->interruption = number;
}

/* Takes one signal, or none. Returns whether it interrupts at once. */
static bool await_signal(struct th_children *children, uint64_t patience_ns, siginfo_t *signal) {
    struct timespec patience = {(time_t)(patience_ns / NS_PER_SECOND),
                                (long)(patience_ns % NS_PER_SECOND)};
    int number = sigtimedwait(&children->signals, signal, &patience);
    if (number <= 0 || number == SIGCHLD)
        return false;
    if (children->passes_signals_on)
        pass_on(children, signal);
    else
        children->interruption = number;
    return !children->passes_signals_on;
}

static int check_interruption(struct th_children *children) {
    /* The others come before SIGCHLD, which has a higher number. */
    await_signal(children, 0, &(siginfo_t){0});
    return children->interruption ? FAIL(EINTR, "interrupted") : 0;
}

/* Our own helpers, and what earlier commands left running, are no part of this one. */
static int find_strangers(struct th_children *children, pid_t child) {
    struct th_ids *strangers = &children->command.family.strangers;
    siginfo_t any;
    bool is_current = strangers->count > 0 && !children->had_others;
    children->had_others = waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) == 0;
    if (is_current && !children->had_others)
        return 0;
    strangers->count = 0;
    return th_process_tree(getpid(), &(struct th_ids){&child, 1}, strangers);
}

int th_child_prepare(struct th_children *children, const struct th_launch *launch) {
    struct th_command *command = &children->command;
    pid_t child = 0;
    int status = check_interruption(children)
                     ?: th_launcher_take(&children->launcher, &child)
                     ?: th_launcher_load(&children->launcher, launch)
                     ?: find_strangers(children, child);
    *command = (struct th_command){child, -1, .family.strangers = command->family.strangers};
    children->migrations = TALLYHO_UNAVAILABLE;
    if (status == 0 && lseek(children->launcher.errors, 0, SEEK_END) > 0 &&
        ftruncate(children->launcher.errors, 0) != 0)
        return th_fail_errno("cannot empty the file for the commands' errors");
    return status;
}

void th_child_start(struct th_children *children) {
    th_launcher_start(&children->launcher);
}

/* The stamp comes after the end is known, since we can be preempted at any point, and before the
 * work of reaping. */
static bool has_ended(struct th_children *children, uint64_t start_ns) {
    struct th_command *command = &children->command;
    siginfo_t ending = {0};
    waitid(P_PID, (id_t)command->pid, &ending, WEXITED | WNOHANG | WNOWAIT | __WALL);
    children->end = th_stamp_now();
    if (ending.si_pid && children->end.ns - start_ns >= LONG_RUN_NS)
        children->migrations = th_noise_migrations(command->pid);
    bool is_reaped = th_command_reap(command);
    if (is_reaped && !ending.si_pid)
        children->end = th_stamp_now();
    if (!is_reaped && ending.si_pid) /* it never got as far as exec */
        command->has_ended = waitpid(command->pid, &command->wait_status, WNOHANG | __WALL) > 0;
    return command->has_ended;
}

/* A command may write errors without end. */
static void drop_old_errors(int file) {
    off_t excess = lseek(file, 0, SEEK_END) - ERROR_BYTES_KEPT;
    if (excess > 1 << 20)
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, excess);
}

static int await_end(struct th_children *children, uint64_t timeout_ns, siginfo_t *signal) {
    uint64_t start_ns = th_system_ns(CLOCK_MONOTONIC), limit_ns = timeout_ns ?: UINT64_MAX;
    for (uint64_t age_ns = 0; age_ns < limit_ns;) {
        uint64_t poll_ns = th_unreaped_poll(children->command.family.unreaped);
        uint64_t patience_ns = poll_ns - MIN(poll_ns, th_system_ns(CLOCK_MONOTONIC));
        if (await_signal(children, MIN(patience_ns, MIN(limit_ns - age_ns, TIDY_EVERY_NS)), signal))
            return FAIL(EINTR, "interrupted");
        if (has_ended(children, start_ns))
            return 0;
        age_ns = children->end.ns - start_ns;
        drop_old_errors(children->launcher.errors);
    }
    return FAIL(ETIMEDOUT, "timed out");
}

static bool end_child(pid_t pid, int options) {
    siginfo_t ending;
    return waitid(P_PID, (id_t)pid, &ending, WEXITED | WNOHANG | WNOWAIT | options) == 0 &&
           kill(pid, SIGKILL) == 0 && waitpid(pid, NULL, options) == pid;
}

/* Only our own children are killed, since their ids cannot pass to others until we have waited for
 * them. Their orphans then become ours, so this goes down the tree, whatever its sessions. */
static void end_tree(struct th_command *command) {
    if (!command->has_ended)
        end_child(command->pid, __WALL);
    for (bool found_some = true; found_some;) {
        struct th_ids tree = {0};
        th_process_tree(getpid(), &command->family.strangers, &tree);
        found_some = false;
        for (size_t i = 1; i < tree.count; i++)
            found_some |= end_child(tree.ids[i], 0);
        free(tree.ids);
    }
}

int th_child_wait(struct th_children *children, uint64_t timeout_ns) {
    struct th_command *command = &children->command;
    siginfo_t signal = {0};
    int status = await_end(children, timeout_ns, &signal);
    if (status == -EINTR) {
        if (signal.si_code != SI_KERNEL) /* the terminal sends Ctrl-C to both of us */
            kill(command->pid, signal.si_signo);
        await_end(children, GRACE_NS, &signal);
    }
    /* Ctrl-C may have ended it, or cut its work short, before we heard of that. */
    status = check_interruption(children) ?: status;
    if (status < 0 && !children->passes_signals_on)
        end_tree(command);
    children->outcome = th_launcher_finish(&children->launcher);
    command->family.before_exec = children->outcome.usage;
    return status;
}

static int await_input(struct th_children *children, struct pollfd *both, uint64_t limit_ns) {
    uint64_t start_ns = th_system_ns(CLOCK_MONOTONIC);
    for (uint64_t age_ns = 0; age_ns < limit_ns; age_ns = children->end.ns - start_ns) {
        poll(both, 2, (int)(MIN(limit_ns - age_ns, TIDY_EVERY_NS) / NS_PER_MS) + 1);
        siginfo_t signal;
        if (await_signal(children, 0, &signal)) {
            if (signal.si_code != SI_KERNEL)
                kill(children->command.pid, signal.si_signo);
            return FAIL(EINTR, "interrupted");
        }
        if (both[0].revents & POLLIN)
            return 0;
        if (has_ended(children, start_ns))
            return FAIL(ECHILD, "the command has ended");
        drop_old_errors(children->launcher.errors);
    }
    return FAIL(ETIMEDOUT, "timed out");
}

int th_child_await_input(struct th_children *children, int descriptor, uint64_t timeout_ns) {
    int signals = signalfd(-1, &children->signals, SFD_CLOEXEC);
    if (signals < 0)
        return th_fail_errno("cannot wait for the command");
    struct pollfd both[] = {{descriptor, POLLIN, 0}, {signals, POLLIN, 0}};
    int status = await_input(children, both, timeout_ns ?: UINT64_MAX);
    close(signals);
    return status;
}

bool th_child_end(struct th_children *children, uint64_t patience_ns) {
    bool has_gone = children->command.has_ended ||
                    (patience_ns && await_end(children, patience_ns, &(siginfo_t){0}) == 0);
    if (!has_gone)
        end_tree(&children->command);
    children->outcome = th_launcher_finish(&children->launcher);
    return has_gone;
}

bool th_child_left_others(const struct th_children *children) {
    return children->command.family.is_running && !children->had_others;
}

char *th_child_errors(const struct th_children *children, size_t *length, bool *is_cut) {
    off_t size = lseek(children->launcher.errors, 0, SEEK_END);
    char *text = size > 0 ? malloc(ERROR_BYTES_KEPT) : NULL;
    *is_cut = size > ERROR_BYTES_KEPT;
    ssize_t got = text ? pread(children->launcher.errors, text, ERROR_BYTES_KEPT,
                               *is_cut ? size - ERROR_BYTES_KEPT : 0)
                       : 0;
    *length = (size_t)MAX(got, 0);
    return text;
}
