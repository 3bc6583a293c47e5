/* An ELF file, mapped for reading. A zeroed one is closed. */
#pragma once

#include "symbols/elfutils.h"

#include <sys/stat.h>

struct th_elf_file {
    Elf *elf;
    char *path;
    struct stat status; /* when it was opened */
    int descriptor;     /* or -1 */
    char *copy;         /* that `elf` reads in place of a file, or NULL */
};

/* Opens a regular file, and never touches a FIFO or a device. Returns a descriptor or -errno, which
 * is -ENOEXEC for another kind of file. */
int th_open_regular(const char *path, struct stat *status);

static inline uint64_t th_timespec_ns(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

/* Whether two looks at one file found the same contents. */
bool th_same_contents(const struct stat *a, const struct stat *b);

/* Whether a descriptor may stay open. There may be thousands of files, so most are left for others.
 */
bool th_can_spare(int descriptor);

/* Returns 0 or -errno, which is -ENOEXEC unless it is ELF. elfutils must have been loaded. */
int th_elf_open(struct th_elf_file *file, const char *path);
void th_elf_close(struct th_elf_file *file);

/* Opens one that is in memory, and takes over `bytes`, which are from malloc(). */
bool th_elf_adopt(struct th_elf_file *file, char *bytes, size_t size);

/* Goes on with a copy, and lets go of the file, if that is small and fits in what is left of the
 * budget. Nothing may point into the file yet. */
void th_elf_detach(struct th_elf_file *file, size_t *budget_bytes);

/* False once it has been written to. Reading it then would give wrong names, or SIGBUS. Deleting
 * or renaming it does no harm. */
bool th_elf_is_intact(const struct th_elf_file *file);

enum { BUILD_ID_SIZE = 129 };

/* Both write hexadecimal, or "". */
void th_build_id_spell(const void *bytes, ssize_t length, char text[BUILD_ID_SIZE]);
void th_elf_build_id(Elf *elf, char text[BUILD_ID_SIZE]);
