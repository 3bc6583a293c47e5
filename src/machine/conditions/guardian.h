/* A process that outlives its owner, to undo what the owner no longer can. It has a session and a
 * name of its own, takes no signal that it can block, and is not seen by the owner's wait(). */
#pragma once

#include "base/common.h"

#include <sys/types.h>

/* Start it at zero. */
struct th_guardian {
    pid_t pid, owner;
    int pidfd, channel, lease;
};

struct th_duty {
    const char *name;
    /* Runs in the guardian, until th_guardian_await() gives GUARDIAN_DISMISSED. Another thread may
     * have held any lock at the fork, so it must not allocate or lock. */
    void (*perform)(const struct th_guardian *guardian, void *context);
    bool (*needs_file)(int file, const void *context); /* it closes all others; may be NULL */
    void *context;
};

/* Returns once the guardian is out of reach of what is aimed at its owner. */
int th_guardian_start(struct th_guardian *guardian, const struct th_duty *duty);

/* Waits for its answer. False if it has been killed. */
bool th_guardian_ask(const struct th_guardian *guardian);

bool th_guardian_is_alive(const struct th_guardian *guardian);

/* Dismisses it and waits for its end. A forked child only closes its copies of the descriptors. */
void th_guardian_close(struct th_guardian *guardian);

/* Zeroed memory that guardians started later share with their owner, for munmap(); or NULL. */
void *th_guardian_memory(size_t bytes);

/* ---- In the guardian ---- */

enum { GUARDIAN_TICK_MS = 200 };

enum th_guardian_event {
    GUARDIAN_TICK,
    GUARDIAN_ASKED,    /* call th_guardian_answer() */
    GUARDIAN_DISMISSED /* or the owner has ended, or has called exec */
};

enum th_guardian_event th_guardian_await(const struct th_guardian *guardian);
void th_guardian_answer(const struct th_guardian *guardian);
