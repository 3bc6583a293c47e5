/* How one process of a command tells the others that their code may be about to change.
 *
 * It marks their threads' contexts. A thread looks there after each system call, and whenever it is
 * in the engine. One that is running the program's code is sent a signal as well, which the program
 * never sees. Unless they say otherwise, call these under the lock. */
#pragma once

#include "thread.h"

#include <signal.h>

enum {
    NOTICE_FILE = 1,      /* a file that has code in use has been opened for writing */
    NOTICE_MEMORY = 2,    /* any of the process's memory may be written, whatever its protection */
    NOTICE_SIGNALLED = 4, /* the thread has a signal waiting */
    NOTICE_LATE = 8,      /* the sender could not get through, and has gone ahead */
};

/* The signal is this one or else SIGFPE. C libraries keep it for themselves, and do not let a
 * program block it, but posix_spawn() leaves it ignored. */
enum { NOTICE_SIGNAL = 33 };

/* These go to other processes, and let go of the lock while they wait for them. `id` is that of a
 * process or a thread, or 0 for all. */
void notices_send_file(struct thread *self, uint64_t inode);
void notices_send_memory(struct thread *self, int32_t id);

/* Gives the thread's notices, and clears them. */
uint32_t notices_take(struct thread *thread);

/* It needs no lock. */
bool notices_is_signal(const siginfo_t *info);
