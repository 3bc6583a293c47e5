/* Runs a command as our child, and follows it and its orphans to their end. */
#pragma once

#include "count/sources/source.h"

#include <signal.h>

enum { STATUS_OWN_FAILURE = 125, STATUS_NOT_EXECUTABLE = 126, STATUS_NOT_FOUND = 127 };

struct th_command {
    pid_t pid;
    int channel; /* to the child, until it has called exec */
    struct th_family family;
    bool has_ended;
    int wait_status;
};

/* Forks a child that waits to be started, so that counters can be opened on it first. It gets
 * `child_mask` as its signal mask, and otherwise all that we were given. */
int th_command_prepare(struct th_command *command, char *const *words, const sigset_t *child_mask);

/* Whether this machine lets a program turn address randomisation off. */
bool th_command_can_fix_addresses(void);

/* Lets it call exec. */
void th_command_start(struct th_command *command, bool fixes_addresses);

/* Waits until it has. Fails with the errno of that call. */
int th_command_await_exec(struct th_command *command);

/* Takes note of those that have ended, without waiting. Returns whether the command has. */
bool th_command_reap(struct th_command *command);

/* Adds the signals that mean something only to the command: SIGUSR1, SIGUSR2 and real-time ones. */
void th_command_add_own_signals(sigset_t *signals);

/* Sends it a signal that we got with that si_code from `sender`, unless it has had that too. */
void th_command_pass_on(const struct th_command *command, int number, int code, pid_t sender);

/* As a shell would give it. */
int th_command_exit_status(const struct th_command *command);

/* A child that was never started ends without running the command. */
void th_command_close(struct th_command *command);
