#include "bench/children.h"

#include "base/error.h"
#include "bench/noise.h"
#include "count/sources/unreaped.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { ERROR_BYTES_KEPT = 32 << 10 };

#define TIDY_EVERY_NS (100 * NS_PER_MS)
#define GRACE_NS NS_PER_SECOND      /* for an interrupted command to clean up */
#define LONG_RUN_NS (5 * NS_PER_MS) /* long enough to be worth a look in /proc */

/* The launcher comes first, so that commands get the signals as we did. */
int th_children_open(struct th_children *children) {
    *children = (struct th_children){0};
    int status = th_launcher_open(&children->launcher);
    th_become_reaper();
    th_signals_block(&children->signals, false, NULL);
    return status;
}

void th_children_pass_signals_on(struct th_children *children) {
    children->passes_signals_on = true;
    th_signals_block(&children->signals, true, NULL);
}

void th_children_close(struct th_children *children) {
    th_launcher_close(&children->launcher);
    free(children->command.other_children.ids);
}

/* A script may signal its whole group as it ends, which is no reason to stop. */
static void pass_on(struct th_children *children, const siginfo_t *signal) {
    int number = signal->si_signo;
    if (children->command.pid && !children->command.has_ended)
        th_signal_pass_on(children->command.pid, number, signal->si_code, signal->si_pid);
    if (th_signal_asks_to_stop(number) &&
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
static int find_other_children(struct th_children *children, pid_t child) {
    struct th_ids *others = &children->command.other_children;
    bool is_current = others->count > 0 && !children->had_others;
    children->had_others = th_has_children();
    if (is_current && !children->had_others)
        return 0;
    others->count = 0;
    return th_process_tree(getpid(), &(struct th_ids){&child, 1}, others);
}

int th_children_prepare(struct th_children *children, const struct th_launch *launch) {
    struct th_command *command = &children->command;
    pid_t child = 0;
    int status = check_interruption(children)
                     ?: th_launcher_take(&children->launcher, &child)
                     ?: th_launcher_load(&children->launcher, launch)
                     ?: find_other_children(children, child);
    *command = (struct th_command){child, .other_children = command->other_children};
    children->migrations = TALLYHO_UNAVAILABLE;
    if (status == 0 && lseek(children->launcher.errors, 0, SEEK_END) > 0 &&
        ftruncate(children->launcher.errors, 0) != 0)
        return th_fail_errno("cannot empty the file for the commands' errors");
    return status;
}

void th_children_start(struct th_children *children) {
    th_launcher_start(&children->launcher);
}

/* The stamp comes after the end is known, since we can be preempted at any point, and before the
 * work of reaping. */
static bool has_ended(struct th_children *children, uint64_t start_ns) {
    struct th_command *command = &children->command;
    bool had_ended = th_child_state(command->pid) == CHILD_ENDED;
    children->end = th_stamp_now();
    if (had_ended && children->end.ns - start_ns >= LONG_RUN_NS)
        children->migrations = th_noise_migrations(command->pid);
    bool is_reaped = th_command_reap(command);
    if (is_reaped && !had_ended)
        children->end = th_stamp_now();
    if (!is_reaped && had_ended) { /* it never got as far as exec, so it is still hidden */
        command->ending = th_child_reap(command->pid);
        command->has_ended = true;
    }
    return command->has_ended;
}

/* A command may write errors without end. */
static void drop_old_errors(int file) {
    off_t excess = lseek(file, 0, SEEK_END) - ERROR_BYTES_KEPT;
    if (excess > 1 << 20)
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, excess);
}

/* Waits for the child's end or, given `input` and a signalfd after it, for the child to write. */
static int await_child(struct th_children *children, struct pollfd *input, uint64_t timeout_ns,
                       siginfo_t *signal) {
    uint64_t start_ns = th_system_ns(CLOCK_MONOTONIC), limit_ns = timeout_ns ?: UINT64_MAX;
    for (uint64_t age_ns = 0; age_ns < limit_ns; age_ns = children->end.ns - start_ns) {
        uint64_t poll_ns = th_unreaped_poll(children->command.unreaped);
        uint64_t patience_ns = poll_ns - MIN(poll_ns, th_system_ns(CLOCK_MONOTONIC));
        patience_ns = MIN(patience_ns, MIN(limit_ns - age_ns, TIDY_EVERY_NS));
        if (input)
            poll(input, 2, (int)(patience_ns / NS_PER_MS) + 1);
        if (await_signal(children, input ? 0 : patience_ns, signal))
            return FAIL(EINTR, "interrupted");
        if (input && input->revents & POLLIN)
            return 0;
        if (has_ended(children, start_ns))
            return input ? FAIL(ECHILD, "the command has ended") : 0;
        drop_old_errors(children->launcher.errors);
    }
    return FAIL(ETIMEDOUT, "timed out");
}

/* The same, and the child gets a signal that interrupts. */
static int await_or_interrupt(struct th_children *children, struct pollfd *input,
                              uint64_t timeout_ns) {
    siginfo_t signal = {0};
    int status = await_child(children, input, timeout_ns, &signal);
    if (status == -EINTR && signal.si_code != SI_KERNEL) /* the terminal sends Ctrl-C to us both */
        kill(children->command.pid, signal.si_signo);
    return status;
}

/* The orphans of a killed child become ours, so this goes down the tree, whatever its sessions. */
static void end_tree(struct th_command *command) {
    if (!command->has_ended)
        th_child_kill(command->pid, true);
    for (bool found_some = true; found_some;) {
        struct th_ids tree = {0};
        th_process_tree(getpid(), &command->other_children, &tree);
        found_some = false;
        for (size_t i = 1; i < tree.count; i++)
            found_some |= th_child_kill(tree.ids[i], false);
        free(tree.ids);
    }
}

int th_children_wait(struct th_children *children, uint64_t timeout_ns) {
    struct th_command *command = &children->command;
    int status = await_or_interrupt(children, NULL, timeout_ns);
    if (status == -EINTR)
        await_child(children, NULL, GRACE_NS, &(siginfo_t){0});
    /* Ctrl-C may have ended it, or cut its work short, before we heard of that. */
    status = check_interruption(children) ?: status;
    if (status < 0 && !children->passes_signals_on)
        end_tree(command);
    children->outcome = th_launcher_finish(&children->launcher);
    command->before_exec = children->outcome.usage;
    return status;
}

int th_children_await_input(struct th_children *children, int descriptor, uint64_t timeout_ns) {
    int signals = signalfd(-1, &children->signals, SFD_CLOEXEC);
    if (signals < 0)
        return th_fail_errno("cannot wait for the command");
    struct pollfd both[] = {{descriptor, POLLIN, 0}, {signals, POLLIN, 0}};
    int status = await_or_interrupt(children, both, timeout_ns);
    close(signals);
    return status;
}

bool th_children_end(struct th_children *children, uint64_t patience_ns) {
    bool has_gone = children->command.has_ended ||
                    (patience_ns && await_child(children, NULL, patience_ns, &(siginfo_t){0}) == 0);
    if (!has_gone)
        end_tree(&children->command);
    children->outcome = th_launcher_finish(&children->launcher);
    return has_gone;
}

bool th_children_left_others(const struct th_children *children) {
    return children->command.has_processes && !children->had_others;
}

char *th_children_errors(const struct th_children *children, size_t *length, bool *is_cut) {
    off_t size = lseek(children->launcher.errors, 0, SEEK_END);
    char *text = size > 0 ? malloc(ERROR_BYTES_KEPT) : NULL;
    *is_cut = size > ERROR_BYTES_KEPT;
    ssize_t got = text ? pread(children->launcher.errors, text, ERROR_BYTES_KEPT,
                               *is_cut ? size - ERROR_BYTES_KEPT : 0)
                       : 0;
    *length = (size_t)MAX(got, 0);
    return text;
}
