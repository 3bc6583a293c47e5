/* A mapping, as /proc or perf_event describes it. */
#pragma once

#include "base/common.h"

struct th_area {
    uint64_t start, end, offset;
    uint64_t inode;   /* 0 for anonymous memory */
    const char *path; /* is copied; may be "", "//anon", or a name in brackets */
    bool is_data;     /* known not to be executable, so no return address leads there */
    uint64_t age_ns;  /* since it was mapped, or 0. It exposes a new file with the old inode. */
};

/* Calls `visit` for each line of `text`, which is as /proc/PID/maps has it, until that returns
 * other than 0. Returns the same, or -errno. */
int th_each_area(const char *text, int (*visit)(const struct th_area *area, void *context),
                 void *context);
