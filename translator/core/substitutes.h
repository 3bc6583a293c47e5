/* Showing a command other files than the machine's, under /proc and /sys. */
#pragma once

#include "core/thread.h"

/* Brings the system calls that look a path up to the engine, if any file is substituted. */
void substitutes_set_up(void);

enum { LOOKUP_PATH_BYTES = 256 };

/* A system call that opens a file or asks about one, by its path. */
struct lookup {
    struct syscall call;
    size_t path_index; /* among its arguments */
    bool opens, writes;
    uint64_t open_flags;
    char path[LOOKUP_PATH_BYTES]; /* with no "//" or "/./"; only the start of a longer one */
};

/* False if the call is none such, or its path is empty or cannot be read. */
bool lookup_read(struct lookup *lookup, const struct syscall *call);

/* Makes the call on the substitute, if there is one and the call only reads. A path that could lead
 * to one is made absolute either way. */
bool substitutes_serve(struct lookup *lookup, long *result);
