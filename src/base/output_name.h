/* The name of an output file, from what the user typed. */
#pragma once

#include <limits.h>

/* Fills in %r (the rank, or 0), %h (the host), %p (this process) and %%. Processes must not replace
 * each other's files, so a rank with no %r, and a forked child with no %p, puts that number before
 * the extension. A relative name is taken from `folder`, unless that is "". */
int th_output_name(const char *pattern, const char *folder, char path[PATH_MAX]);
