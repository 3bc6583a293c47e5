/* The lines of /proc/PID/maps. Call these under the lock. */
#pragma once

#include "support.h"

struct maps_line {
    struct tr_range range;
    uint64_t offset, inode;
    bool is_readable, is_writable, is_executable, is_shared, has_file;
    const char *text; /* all of it, with its newline */
    size_t length;
};

enum { MAPS_LINE_BYTES = PAGE_BYTES + 128 };

/* Calls `visit` with each line until it returns false. Returns false if the file cannot be opened,
 * as in a chroot or with no descriptor free. */
bool maps_read(bool (*visit)(const struct maps_line *line, void *user_data), void *user_data);

/* The same for a thread of another process, which we may not be allowed to see into. */
bool maps_read_of(int32_t process, int32_t id,
                  bool (*visit)(const struct maps_line *line, void *user_data), void *user_data);

/* Writes the pattern with the next of the numbers, which are not negative, for each '#'. */
enum { PROC_PATH_BYTES = 64 };
void proc_path(char path[PROC_PATH_BYTES], const char *pattern, const int32_t *numbers);

uint64_t decimal_at(const char *text);

/* Moves past the number, and the character after it. */
uint64_t take_hex(const char **text);
