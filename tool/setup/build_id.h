/* Reads how a file was built, without the time that loading libelf would add to every run. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct th_build_id {
    char text[2 * 64 + 1]; /* in hexadecimal, or "" if it has none */
};

/* False if it is no 64-bit program or library. */
bool th_build_id_read(struct th_build_id *id, const char *path);

/* Copies what fits of the names that compilers left in it, each with its NUL. Gives their bytes. */
size_t th_compilers_read(const char *path, char *names, size_t size);
