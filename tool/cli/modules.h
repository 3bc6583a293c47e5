/* The files that tallyho has other programs load. */
#pragma once

#include <limits.h>

/* Finds `name` in tallyho's library folder. Its path goes into a list that has no quoting, so it
 * must have none of that list's `separators`. Fails with -ENOENT if it is not there. */
int module_find(const char *name, const char *separators, char path[PATH_MAX]);
