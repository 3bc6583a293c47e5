#include "modules.h"

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Where it is installed, or else where it is in a build tree. */
int module_find(const char *name, const char *separators, char path[PATH_MAX]) {
    static const char *const folders[] = {TALLYHO_MODULE_FOLDER, "../lib/tallyho"};
    char tool[PATH_MAX], place[PATH_MAX];
    if (!realpath("/proc/self/exe", tool))
        return FAIL(EIO, "cannot find tallyho's own file through /proc: %s", th_error_words(errno));
    *strrchr(tool, '/') = '\0';
    for (size_t i = 0; i < LENGTH(folders); i++) {
        snprintf(place, sizeof place, "%s/%s/%s", tool, folders[i], name);
        if (!realpath(place, path))
            continue;
        const char *separator = strpbrk(path, separators);
        return separator ? FAIL(EINVAL,
                                "a program cannot be told to load %s, because of the '%c'; move "
                                "tallyho to another folder",
                                path, *separator)
                         : 0;
    }
    return FAIL(ENOENT, "%s/%s/%s is missing; install tallyho again", tool, folders[0], name);
}
