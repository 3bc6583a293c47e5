/* Child processes: finding a program, starting it, passing signals on to it, and reaping it. */
#pragma once

#include "base/common.h"

#include <signal.h>
#include <sys/personality.h>
#include <sys/resource.h>

/* ---- Programs ---- */

/* The first regular file of that name on PATH that allows `mode`, as for access(). The caller frees
 * it. NULL if there is none, or the name has a slash. */
char *th_program_find(const char *name, int mode);

/* Then the loader lets nothing of ours into it. */
bool th_program_gains_privileges(const char *path);

/* exec cannot be asked: it says "denied" of any missing program if a folder on PATH is closed. */
bool th_program_is_missing(const char *name);

/* ---- Exit statuses, as a shell gives them ---- */

enum { STATUS_OWN_FAILURE = 125, STATUS_NOT_EXECUTABLE, STATUS_NOT_FOUND, STATUS_SIGNAL_BASE };

struct th_exit {
    int status;
    int signal_number; /* that ended the process, or 0 */
};

/* For an exec that failed with the errno in *error, which this corrects for a missing program. */
int th_exec_failure_status(const char *program, int *error);

/* ---- exec ----
 * At exec the kernel counts the memory that a process leaves behind towards the new program's peak.
 * These calls keep that small. They are for a forked child that shares no memory with us. */

enum { MOST_CLEAN_RANGES = 64 };

struct th_exec {
    long (*syscall)(long number, ...);
    int peak_reset; /* a descriptor */
    size_t range_count;
    struct th_clean_range {
        uintptr_t start, bytes;
    } ranges[MOST_CLEAN_RANGES]; /* pages that come back from their files when they are used */
};

/* Call it once. It unloads the libraries that we loaded on first use. */
void th_exec_prepare(struct th_exec *exec);

/* Gives up those pages, and forgets the peak so far. Each fault brings back 16 of them. */
void th_exec_drop_pages(const struct th_exec *exec);

/* As execvpe(), but if `path` has a slash it brings none back. `variables` is NULL for ours. */
void th_exec(const struct th_exec *exec, const char *path, char *const *words,
             char *const *variables);

/* Turns address randomisation off from the next exec on, so a process that calls none may use it to
 * ask. Some seccomp filters deny it. It is inline so that it pages in no code of ours. */
ALWAYS_INLINE bool th_exec_fix_addresses(void) {
    enum { JUST_ASK = -1 };
    return personality((unsigned)personality((unsigned)JUST_ASK) | ADDR_NO_RANDOMIZE) >= 0;
}

/* ---- Starting children ---- */

/* A child that waits before its exec, so that counters can be opened on it first. */
struct th_held_child {
    pid_t pid;   /* 0 once it has called exec */
    int channel; /* to it */
};

/* The child gets `mask` as its signal mask, any `variables` as its environment, and otherwise all
 * that we were given. This calls th_become_reaper(). Close the child even after a failure. */
int th_child_hold(struct th_held_child *child, char *const *words, char *const *variables,
                  const sigset_t *mask);

/* Lets it call exec. */
void th_child_release(const struct th_held_child *child, bool fixes_addresses);

/* Waits until it has, and gives its usage up to then. Fails with the errno of the exec. */
int th_child_await_exec(struct th_held_child *child, struct rusage *usage);

/* One that has not got past its exec ends, and is reaped. A zeroed one is fine. */
void th_child_close(const struct th_held_child *child);

/* As fork(), for a helper that the program must not notice. No fork handlers run, the child starts
 * with all signals blocked, its end sends no SIGCHLD, and only a wait with __WALL sees it. */
pid_t th_fork_hidden(void);

/* ---- Signals ---- */

/* Blocks SIGCHLD and the signals that ask us to stop, and gives them in `blocked`. With
 * `and_commands_own`, also those that mean something only to a command: SIGUSR1, SIGUSR2 and the
 * real-time ones. `before` may be NULL. */
void th_signals_block(sigset_t *blocked, bool and_commands_own, sigset_t *before);

/* SIGINT, SIGQUIT, SIGTERM or SIGHUP. */
bool th_signal_asks_to_stop(int number);

/* Sends a child a signal that we got with that si_code from `sender`, unless it has had that too.
 */
void th_signal_pass_on(pid_t child, int number, int code, pid_t sender);

/* ---- Reaping ---- */

/* From here on orphans become our children, and children wait to be reaped even if we were started
 * with SIGCHLD ignored. So their resource usage comes to us. Returns the earlier action. */
struct sigaction th_become_reaper(void);

/* Hidden ones do not count. */
bool th_has_children(void);

enum th_child_state { CHILD_NONE, CHILD_RUNNING, CHILD_ENDED };

/* Neither waits nor reaps. CHILD_NONE if it is no child of ours, or has been reaped. */
enum th_child_state th_child_state(pid_t pid);

/* Waits for its end. Gives zeros if it is no child of ours. */
struct th_exit th_child_reap(pid_t pid);

/* Reaps any one child that has ended and is not hidden. Returns its id, or 0 if the children are
 * all running, or -1 if there are none. */
pid_t th_child_reap_any(struct th_exit *ending, struct rusage *usage);

/* Kills and reaps it, and returns true, only if it is our child: any other id may have passed to
 * another process. */
bool th_child_kill(pid_t pid, bool even_if_hidden);
