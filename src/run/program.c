#include "run/program.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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
