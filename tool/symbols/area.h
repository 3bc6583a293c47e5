/* A mapping, as /proc or perf_event describes it. */
#pragma once

#include "base/common.h"

#include <sys/types.h>

struct th_area {
    uint64_t start, end, offset;
    uint64_t inode;      /* 0 for anonymous memory */
    uint64_t generation; /* tells apart files that had one inode in turn; or 0 */
    const char *path;    /* is copied; may be "", "//anon", or a name in brackets */
    bool is_data;        /* known not to be executable, so no return address leads there */
    /* On CLOCK_REALTIME, or 0. A file that has changed since then is not the one that was mapped,
     * even if it has the same inode. 0 means that it is mapped now. */
    uint64_t as_of_ns;
};

/* The text of /proc/THREAD/maps, for the caller to free; or NULL. Thread 0 is the caller. */
char *th_maps_read(pid_t thread);

/* Copies from a process's memory, as far as that can be read. Returns how many bytes. */
size_t th_memory_read(pid_t thread, uint64_t address, void *bytes, size_t size);

/* Calls `visit` for each line of `text`, which is as /proc/PID/maps has it, until that returns
 * other than 0. Returns the same, or -errno. */
int th_each_area(const char *text, int (*visit)(const struct th_area *area, void *context),
                 void *context);
