/* An ELF file, mapped for reading. A zeroed one is closed. */
#pragma once

#include "symbols/elfutils.h"

#include <sys/stat.h>

struct th_elf_file {
    Elf *elf;
    char *path;
    struct stat status; /* when it was opened */
    int descriptor;     /* or -1 */
};

/* Opens a regular file, and never touches a FIFO or a device. Returns a descriptor or -errno, which
 * is -ENOEXEC for another kind of file. */
int th_open_regular(const char *path, struct stat *status);

/* Whether two looks at one file found the same contents. */
bool th_same_contents(const struct stat *a, const struct stat *b);

/* Returns 0 or -errno, which is -ENOEXEC unless it is ELF. elfutils must have been loaded. */
int th_elf_open(struct th_elf_file *file, const char *path);
void th_elf_close(struct th_elf_file *file);

/* False once it has been written to. Reading it then would give wrong names, or SIGBUS. Deleting
 * or renaming it does no harm. */
bool th_elf_is_intact(const struct th_elf_file *file);

enum { BUILD_ID_SIZE = 129 };

/* Both write hexadecimal, or "". */
void th_build_id_spell(const void *bytes, ssize_t length, char text[BUILD_ID_SIZE]);
void th_elf_build_id(Elf *elf, char text[BUILD_ID_SIZE]);
