/* Finds the very file that a process mapped. Another one at its path would give wrong names. */
#pragma once

#include "symbols/area.h"
#include "symbols/file.h"

#include <limits.h>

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
