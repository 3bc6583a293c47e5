/* A helper process, which outlives its owner, to undo what the owner no longer can. It has a
 * session and a name of its own, takes no signal that it can block, and is not seen by the owner's
 * wait(). */
#pragma once

#include "base/common.h"

#include <sys/types.h>

/* Start it at zero. */
struct th_helper {
    pid_t pid, owner;
    int pidfd, channel, lock_file;
};

struct th_helper_job {
    const char *name;
    /* Runs in the helper, until th_helper_await() gives HELPER_CLOSED. Another thread may
     * have held any lock at the fork, so it must not allocate or lock. */
    void (*run)(const struct th_helper *helper, void *context);
    bool (*needs_file)(int file, const void *context); /* it closes all others; may be NULL */
    void *context;
};

/* Returns once the helper is out of reach of what is aimed at its owner. */
int th_helper_start(struct th_helper *helper, const struct th_helper_job *job);

/* Waits for its answer. False if it has been killed. */
bool th_helper_ask(const struct th_helper *helper);

bool th_helper_is_alive(const struct th_helper *helper);

/* Tells it to end, and waits for that. A forked child only closes its copies of the descriptors. */
void th_helper_close(struct th_helper *helper);

/* Zeroed memory that helpers started later share with their owner, for munmap(); or NULL. */
void *th_helper_memory(size_t bytes);

/* ---- In the helper ---- */

enum { HELPER_TICK_MS = 200 };

enum th_helper_event {
    HELPER_TICK,
    HELPER_ASKED, /* call th_helper_answer() */
    HELPER_CLOSED /* or the owner has ended, or has called exec */
};

enum th_helper_event th_helper_await(const struct th_helper *helper);
void th_helper_answer(const struct th_helper *helper);
