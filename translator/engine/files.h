/* Which files may change under the code that is mapped from them. Call these under the lock.
 *
 * Every way to change a file starts with opening it for writing, but for truncate(). So a file is
 * steady if nothing has it open like that when it is mapped, and stays so until a process of the
 * command opens it. Files go by their inode numbers alone, since /proc and stat() can differ on the
 * device. At worst a namesake's code is then checked for nothing. */
#pragma once

#include "thread.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The program has just mapped code through this descriptor. Returns the inode number, or 0. It may
 * flush. */
uint64_t files_note_mapping(int descriptor);

/* Whether the file's code needs no checks, until files_catch_up() says otherwise. */
bool files_is_steady(uint64_t inode);

/* Returns whether some process may be taking the file for steady, and so must be told. */
bool files_note_writer(uint64_t inode);

/* Takes in what all processes have noted. Flushes, and returns true, if a file has stopped being
 * steady. */
bool files_catch_up(void);

/* For when no thread has been watching. */
void files_forget(void);

static inline bool stat_descriptor(int descriptor, struct stat *status) {
    return KERNEL(newfstatat, descriptor, "", status, AT_EMPTY_PATH) == 0;
}

bool is_open_for_writing(int descriptor);
bool is_on_file_system(int descriptor, long magic);
