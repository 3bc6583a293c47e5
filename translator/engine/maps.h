/* The lines of /proc/self/maps. Call this under the lock. */
#pragma once

#include "support.h"

struct maps_line {
    struct tr_range range;
    uint64_t offset, inode; /* the second only tells files apart */
    bool is_readable, is_writable, is_executable, is_shared, has_file;
    const char *text; /* all of it, with its newline */
    size_t length;
};

enum { MAPS_LINE_BYTES = PAGE_BYTES + 128 };

/* Calls `visit` with each line until it returns false. Returns false if the file cannot be opened,
 * as in a chroot or with no descriptor free. */
bool maps_read(bool (*visit)(const struct maps_line *line, void *context), void *context);
