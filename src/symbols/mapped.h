/* Finds the very file that a process mapped. Another one at its path would give wrong names. */
#pragma once

#include "symbols/area.h"
#include "symbols/file.h"

/* What was known of a file when we heard of its mapping. */
struct th_mapped {
    const char *path;
    uint64_t inode;
    pid_t pid;
    uint64_t start, end;
    bool is_at_path;    /* it was still there */
    bool is_stale;      /* its inode was there, but with newer contents */
    struct stat status; /* in either case */
};

/* Looks at the area's file. `path` is the area's own, and the mark of a deleted file is cut off it.
 * It must last as long as `mapped`. */
void th_mapped_note(struct th_mapped *mapped, const struct th_area *area, char *path, pid_t pid);

/* Fails as th_elf_open() does, or with -ESTALE if the file was deleted, replaced or written to. */
int th_mapped_open(const struct th_mapped *mapped, struct th_elf_file *file);
