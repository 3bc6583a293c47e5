/* The small text files of /proc and /sys, and the user's cache folder. A failure to read for want
 * of descriptors or memory is noted as a shortage (shortage.h). */
#pragma once

#include "base/common.h"

#include <limits.h>

/* Reads what fits of the file at the formatted path, without trailing white space. Leaves `text`
 * empty and returns false when it cannot be read. */
FOR_PAPI PRINTF(3) bool th_read_text(char *text, size_t size, const char *path_format, ...);

/* The number in the file, or `otherwise`. */
FOR_PAPI long th_read_number(const char *path, long otherwise);

/* Calls `visit` with each name in a folder, until it returns false. Returns false when the folder
 * cannot be read. */
FOR_PAPI bool th_each_entry(const char *folder, bool (*visit)(const char *name, void *context),
                            void *context);

/* Raises the limit on open files as far as it may go. */
void th_allow_more_files(void);

/* The path of `name` in our folder of the user's cache. False, with "", if there is none. */
bool th_cache_path(char path[PATH_MAX], const char *name);

/* Makes up to `depth` private folders above `path`. */
int th_make_folders(const char *path, int depth);
