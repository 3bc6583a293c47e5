/* Reads how a file was built, without the time that loading libelf would add to every run. */
#pragma once

#include "symbols/file.h"

/* In hexadecimal, or "" if it has none. False if it is no 64-bit program or library. */
bool th_build_id_read(char id[BUILD_ID_SIZE], const char *path);

/* Copies what fits of the names that compilers left in it, each with its NUL. Gives their bytes. */
size_t th_compilers_read(const char *path, char *names, size_t size);
