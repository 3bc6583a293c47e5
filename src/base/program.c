#include "base/program.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

char *th_program_find(const char *name, int mode) {
    const char *folders = getenv("PATH") ?: "/bin:/usr/bin";
    for (size_t length; !strchr(name, '/'); folders += length + 1) {
        char path[PATH_MAX];
        struct stat file;
        length = strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s/%s", (int)(length ?: 1), length ? folders : ".", name);
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, mode) == 0)
            return strdup(path);
        if (!folders[length])
            break;
    }
    return NULL;
}

bool th_program_gains_privileges(const char *path) {
    struct stat file = {0};
    stat(path, &file);
    return (file.st_mode & S_ISUID && file.st_uid != getuid()) ||
           (file.st_mode & S_ISGID && file.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

bool th_program_is_missing(const char *name) {
    if (strchr(name, '/'))
        return access(name, F_OK) != 0 && errno == ENOENT;
    char *path = th_program_find(name, F_OK);
    bool is_found = path;
    free(path);
    return !is_found;
}
