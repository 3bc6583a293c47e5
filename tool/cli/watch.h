/* Waits for a measurement to be over: for the command or the process to end, or for Ctrl-C. */
#pragma once

#include "count/sources/source.h"

struct watch {
    struct th_command *command; /* may be NULL */
    pid_t process;              /* one that we have attached to, or 0 */
    int signals, process_end;   /* descriptors */
    sigset_t mask_before;
};

/* From here on, signals that would end us are passed on to the command instead. */
int watch_open(struct watch *watch, pid_t process);

#define NO_DEADLINE UINT64_MAX

/* Returns true when it is over, and false when CLOCK_MONOTONIC reaches the deadline or the
 * descriptor `other`, which may be -1, is readable. */
bool watch_wait(struct watch *watch, uint64_t deadline_ns, int other);

/* Waits for the command, if one is running, so that giving up does not leave it behind. */
void watch_outlast_command(void);

/* A zeroed one is fine. */
void watch_close(struct watch *watch);
