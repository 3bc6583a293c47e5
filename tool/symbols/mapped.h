/* A process's mappings, and the files behind them. */
#pragma once

#include "base/common.h"
#include "symbols/file.h"

#include <limits.h>
#include <sys/types.h>

/* ---- Mappings ----
 * A mapping, as /proc or perf_event describes it. */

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

/* ---- Their files ----
 * Finds the very file that a process mapped. Another one at its path would give wrong names. */

/* A mapping of a file, and what was known of the file when we heard of it. */
struct th_mapped {
    struct th_area area; /* its path is as the process has it, but for the mark of a deleted file */
    pid_t pid, parent;   /* the second may be 0 */
    /* The root folder below which the path leads to the file: "" for ours, or one in /proc. */
    char root[32];
    bool is_at_path;
    struct stat status;
};

/* Looks for the file, and fills in the last three. Returns 0, -EACCES, or -ESTALE if it was
 * deleted, replaced or written to. `path` is the area's own, and may have its mark cut off. It must
 * last as long as `mapped`. */
int th_mapped_find(struct th_mapped *mapped, char *path);

/* The same, but it looks only at this path of ours. */
bool th_mapped_is_at(struct th_mapped *mapped, const char *path);

/* Our own path for a file that was found below another root, if we have one. */
bool th_mapped_own_path(const struct th_mapped *mapped, char path[PATH_MAX]);

/* Opens the file that was found. Fails as th_elf_open() or th_mapped_find() does. */
int th_mapped_open(const struct th_mapped *mapped, struct th_elf_file *file);
