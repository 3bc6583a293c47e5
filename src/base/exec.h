/* Finding a command's program, and starting it without our own memory counted as its. */
#pragma once

#include "base/common.h"

#include <stdbool.h>

/* ---- Finding the program ----
 * The file that a command's first word stands for. */

/* The first regular file of that name on PATH that allows `mode`, as for access(). The caller frees
 * it. NULL if there is none, or the name has a slash. */
char *th_program_find(const char *name, int mode);

/* Then the loader lets nothing of ours into it. */
bool th_program_gains_privileges(const char *path);

/* exec cannot be asked: it says "denied" of any missing program if a folder on PATH is closed. */
bool th_program_is_missing(const char *name);

/* ---- Starting it ----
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

/* As execvp(), but if `path` has a slash it brings none back. */
void th_exec(const struct th_exec *exec, const char *path, char *const *words);

/* Does both, and in between sends the process's struct rusage on `channel`. */
void th_exec_reporting(const struct th_exec *exec, const char *path, char *const *words,
                       int channel);
