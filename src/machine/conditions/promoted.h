/* The threads that have our real-time priority, wherever inheritance has taken it. Nothing here
 * allocates or locks. */
#pragma once

#include "machine/processes.h"

#include <sched.h>

/* With SCHED_FIFO, a thread that spins until another on its CPU is done would spin for ever. */
enum { PROMOTED_POLICY = SCHED_RR, PROMOTED_PRIORITY = 1 };

/* Their processes are known by a mark that passes through fork(), exec, setsid() and orphaning, and
 * that anyone can read: a soft RLIMIT_RTTIME of centuries, which no others have. */
struct th_promoted {
    uint64_t mark;
    struct th_ids spared; /* threads that had the same priority without us */
};

uint64_t th_promoted_new_mark(void);

/* Marks a process, then promotes its main thread; or, for 0, the calling thread. Sets errno. */
bool th_promoted_add(const struct th_promoted *promoted, pid_t pid);

bool th_has_promoted_priority(pid_t thread);

/* Sets errno. 0 is the calling thread. */
bool th_set_policy(pid_t thread, int policy, int priority);

/* Demotes them all. It notes the first `room` in `demoted`, and returns how many it noted. */
size_t th_promoted_demote(const struct th_promoted *promoted, pid_t *demoted, size_t room);

/* Promotes again those of `demoted` that are still there. */
void th_promoted_restore(const struct th_promoted *promoted, const struct th_ids *demoted);
