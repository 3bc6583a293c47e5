/* One copy of each name, which outlasts the file that it came from. A zeroed set is empty. */
#pragma once

#include "base/common.h"

struct th_names {
    void *root;
};

/* These give NULL without memory. */
PRINTF(2) const char *th_names_format(struct th_names *names, const char *format, ...);

/* A symbol's name as its programmer wrote it: demangled, and without a version. */
const char *th_names_demangle(struct th_names *names, const char *symbol);

void th_names_clear(struct th_names *names);
