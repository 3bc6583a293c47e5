/* The file that a command's first word stands for. */
#pragma once

#include <stdbool.h>

/* The first regular file of that name on PATH that allows `mode`, as for access(). The caller frees
 * it. NULL if there is none, or the name has a slash. */
char *th_program_find(const char *name, int mode);

/* Then the loader lets nothing of ours into it. */
bool th_program_gains_privileges(const char *path);

/* exec cannot be asked: it says "denied" of any missing program if a folder on PATH is closed. */
bool th_program_is_missing(const char *name);
