/* Runs one child after another to its end, or to a time-out or Ctrl-C. */
#pragma once

#include "bench/launcher.h"
#include "count/sources/source.h"

struct th_children {
    struct th_launcher launcher;
    sigset_t signals; /* SIGCHLD, and those that interrupt */
    int interruption; /* the one that did, or 0 */
    bool passes_signals_on;

    /* The latest child. */
    struct th_command command;
    struct th_launch_outcome outcome;
    struct th_stamp end;
    uint64_t migrations;
    bool had_others; /* we had other children when it started */
};

/* Call it before allocating much. From here on, signals that would end us interrupt instead. */
int th_children_open(struct th_children *children);

/* From here on a child gets the signals that we do, and takes its own time to end, as under `stat`.
 * One that interrupts makes th_children_wait() fail only then. */
void th_children_pass_signals_on(struct th_children *children);

/* Call it after any th_children_open(). */
void th_children_close(struct th_children *children);

/* Makes `command` a child that waits to be started. Fails with -EINTR after such a signal. */
int th_children_prepare(struct th_children *children, const struct th_launch *launch);

void th_children_start(struct th_children *children);

/* Waits for its end. `timeout_ns` may be 0 for none. On -ETIMEDOUT and -EINTR, it has been ended
 * with all that it started. */
int th_children_wait(struct th_children *children, uint64_t timeout_ns);

/* Waits until the child, which goes on running, has written to `descriptor`. Fails with -ECHILD if
 * it ends first. After any failure, call th_children_end(). */
int th_children_await_input(struct th_children *children, int descriptor, uint64_t timeout_ns);

/* Gives it so long to end, and then ends it with all that it started. Returns whether it ended by
 * itself. */
bool th_children_end(struct th_children *children, uint64_t patience_ns);

/* Whether it has left processes running. */
bool th_children_left_others(const struct th_children *children);

/* The end of what it wrote on stderr, for the caller to free; or NULL. */
char *th_children_errors(const struct th_children *children, size_t *length, bool *is_cut);
