/* A program that gains privileges at exec would not get them while it is traced. */
#pragma once

#include "kernel.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <stdbool.h>
#include <sys/stat.h>

enum { TR_FIRST_LINE_BYTES = 256 }; /* that the kernel reads of a script */

/* Points into `line`. NULL if it is no script. */
static inline const char *tr_interpreter_of(int folder, const char *path,
                                            char line[TR_FIRST_LINE_BYTES + 1]) {
    long file = KERNEL(openat, folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    long length = KERNEL(read, file, line, TR_FIRST_LINE_BYTES);
    KERNEL(close, file);
    if (length < 2 || line[0] != '#' || line[1] != '!')
        return NULL;
    line[length] = '\0';
    char *start = line + 2, *end;
    while (*start == ' ' || *start == '\t')
        start++;
    for (end = start; *end && *end != ' ' && *end != '\t' && *end != '\n';)
        end++;
    *end = '\0';
    return start;
}

static inline bool tr_asks_for_privileges(const struct stat *file, const char *path) {
    const mode_t sets_group = S_ISGID | S_IXGRP;
    return (file->st_mode & S_ISUID && file->st_uid != KERNEL(geteuid, 0)) ||
           ((file->st_mode & sets_group) == sets_group && file->st_gid != KERNEL(getegid, 0)) ||
           (KERNEL(geteuid, 0) != 0 && KERNEL(getxattr, path, "security.capability", NULL, 0) > 0);
}

/* `file` is the status of `path` in `folder`. A script has the privileges of its interpreter. */
static inline bool tr_is_privileged(struct stat file, int folder, const char *path) {
    enum { MOST_SCRIPTS = 5 }; /* in a chain */
    char lines[2][TR_FIRST_LINE_BYTES + 1] = {""};
    for (int i = 0; i < MOST_SCRIPTS; i++, folder = AT_FDCWD) {
        const char *interpreter = tr_interpreter_of(folder, path, lines[i % 2]);
        if (!interpreter)
            break;
        path = interpreter;
        if (KERNEL(stat, path, &file) != 0 || !S_ISREG(file.st_mode))
            return false;
    }
    return tr_asks_for_privileges(&file, path) && KERNEL(prctl, PR_GET_NO_NEW_PRIVS) != 1;
}
