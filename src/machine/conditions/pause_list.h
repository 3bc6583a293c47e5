/* Which processes a list of ids and names stands for, and whether they may be paused. */
#pragma once

#include "base/common.h"

#include <sys/types.h>

#define PAUSE_HELPER_NAME "pause-guardian"

enum { MAX_PAUSED = 500 };

/* Start it at zero. */
struct th_pause_list {
    size_t count;
    struct th_listed {
        pid_t pid;
        int pidfd;
        char name[16];
    } processes[MAX_PAUSED];
};

/* It signals none of them. Close the list even after a failure. */
int th_pause_list_read(struct th_pause_list *list, const char *text);

void th_pause_list_close(const struct th_pause_list *list);
