/* Starts children for us, quickly and with a peak memory of their own.
 *
 * At exec the kernel counts the memory that a process leaves behind towards its peak, and ours
 * grows with results and cache buffers. So a process that is forked while we are still small, the
 * launcher, makes the children. They borrow its memory, as after vfork(), but they are ours.
 * For a single command th_child_hold() is quicker, since it saves the launcher's own start. */
#pragma once

#include "bench/stamp.h"

#include <signal.h>
#include <sys/resource.h>

struct th_launcher {
    struct th_launch_shared *shared;
    pid_t pid;
    int errors; /* a memory file for the children's stderr */
};

/* Children get our descriptors, environment and signals as they are now. */
int th_launcher_open(struct th_launcher *launcher);

/* Call it after any th_launcher_open(), with no child running. */
void th_launcher_close(struct th_launcher *launcher);

struct th_launch {
    const char *program; /* as for execvp() */
    char *const *words;
    const char *input, *output; /* paths; NULL leaves stdin or stdout as ours */
    bool shows_errors;          /* its stderr is ours, and not `errors` */
    bool fixes_addresses;
    char *const *variables; /* its environment, or NULL for ours */
};

/* Gives a child that waits to be started, so that counters can be opened on it first. Until its
 * exec, it is hidden, as by th_fork_hidden(). */
int th_launcher_take(struct th_launcher *launcher, pid_t *child);

/* Tells it what to run, and then lets it go. If it cannot, it sends SIGCHLD and ends. */
int th_launcher_load(struct th_launcher *launcher, const struct th_launch *launch);
void th_launcher_start(struct th_launcher *launcher);

struct th_launch_outcome {
    struct th_stamp start; /* just before exec */
    struct rusage usage;   /* up to then, which is not the program's */
    int error;             /* an errno, or 0 */
    const char *bad_file;  /* the input or output that it is about, or NULL for exec */
};

/* Once the child has ended. The next one is made meanwhile. */
struct th_launch_outcome th_launcher_finish(struct th_launcher *launcher);
