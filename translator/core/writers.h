/* Changes to code through a file, through /proc/PID/mem or with ptrace, by any process of a
 * command. */
#pragma once

#include "core/thread.h"

#include <signal.h>

/* --- Files ------------------------------------------------------------------------------------ */

/* Which files may change under the code that is mapped from them. Call these under the lock.
 *
 * Every way to change a file starts with opening it for writing, but for truncate(). So a file is
 * steady if nothing has it open like that when it is mapped, and stays so until a process of the
 * command opens it. Files go by their inode numbers alone, since /proc and stat() can differ on the
 * device. At worst a namesake's code is then checked for nothing. */

/* The program has just mapped code through this descriptor. Returns the inode number, or 0. It may
 * flush. */
uint64_t files_note_mapping(int descriptor);

/* Whether the file's code needs no checks, until files_catch_up() says otherwise. */
bool files_is_steady(uint64_t inode);

/* --- Notices ---------------------------------------------------------------------------------- */

/* How one process of a command tells the others that their code may be about to change.
 *
 * It marks their threads' contexts. A thread looks there after each system call, and whenever it is
 * in the engine. One that is running the program's code is sent a signal as well, which the program
 * never sees. Unless they say otherwise, call these under the lock. */

enum {
    NOTICE_FILE = 1,      /* a file that has code in use has been opened for writing */
    NOTICE_MEMORY = 2,    /* any of the process's memory may be written, whatever its protection */
    NOTICE_SIGNALLED = 4, /* the thread has a signal waiting */
    NOTICE_LATE = 8,      /* the sender could not get through, and has gone ahead */
};

/* The signal is this one or else SIGFPE. C libraries keep it for themselves, and do not let a
 * program block it, but posix_spawn() leaves it ignored. */
enum { NOTICE_SIGNAL = 33 };

/* Only brings a thread to the engine, after its next system call at the latest. It needs no lock.
 */
static inline void notices_recall(struct tr_context *context) {
    __atomic_or_fetch(&context->notices, NOTICE_FILE, __ATOMIC_SEQ_CST);
}

/* Waits, without the lock, until a thread that has been given a notice is sure to see it. */
void notices_see_through(struct thread *self, struct tr_context *context);

/* It needs no lock. */
bool notices_is_signal(const siginfo_t *info);

/* --- System calls that open a way to write ---------------------------------------------------- */

/* The system calls by which a process comes to change code without a store or a change of mapping:
 * through a file, through /proc/PID/mem, or with ptrace. From before the first such change, the
 * code is checked, in whichever process of the command has it. Call these under the lock. */

bool opens_for_writing(const struct syscall *call);

/* Releases the lock and leaves the call to the runtime. */
_Noreturn void writers_call(struct thread *thread);

/* For a thread that comes back at `pc`, with `result`, perhaps without having made that
 * call. It may release the lock for a while. */
void writers_note_result(struct thread *thread, uint64_t pc, long result);

/* Notes the descriptors that were opened before the engine was there. In a command, only the first
 * program has any. */
void writers_note_inherited(void);

/* Throws away code that has come to need checks. False if the news has come too late for that. */
bool writers_heed(struct thread *thread);
