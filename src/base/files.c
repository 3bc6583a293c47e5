#include "base/files.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

bool th_read_text(char *text, size_t size, const char *path_format, ...) {
    char path[512];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    text[0] = '\0';
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        th_shortage_note(errno);
        return false;
    }
    ssize_t length = read(file, text, size - 1);
    close(file);
    if (length < 0)
        return false;
    while (length > 0 && (text[length - 1] == '\n' || text[length - 1] == ' '))
        length--;
    text[length] = '\0';
    return true;
}

long th_read_number(const char *path, long otherwise) {
    char text[32];
    return th_read_text(text, sizeof text, "%s", path) ? strtol(text, NULL, 0) : otherwise;
}

bool th_each_entry(const char *folder, bool (*visit)(const char *name, void *context),
                   void *context) {
    DIR *entries = opendir(folder);
    if (!entries) {
        th_shortage_note(errno);
        return false;
    }
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (entry->d_name[0] != '.' && !visit(entry->d_name, context))
            break;
    closedir(entries);
    return true;
}

void th_allow_more_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* The XDG specification says to ignore a relative path. */
static const char *folder_in(const char *variable) {
    const char *path = th_setting(variable);
    return path && *path == '/' ? path : NULL;
}

bool th_cache_path(char path[PATH_MAX], const char *name) {
    const char *own = folder_in("XDG_CACHE_HOME"), *base = own ?: folder_in("HOME");
    if (!base ||
        snprintf(path, PATH_MAX, "%s%s/tallyho/%s", base, own ? "" : "/.cache", name) >= PATH_MAX)
        *path = '\0';
    return *path;
}

/* Under sudo, root must not leave its own in a user's home, where the user could then not write. */
int th_make_folders(const char *path, int depth) {
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *folder = dirname(copy);
    struct stat status;
    if (stat(folder, &status) == 0)
        return geteuid() == 0 && status.st_uid != 0
                   ? FAIL(EPERM, "\"%s\" is another user's", folder)
                   : 0;
    int outcome =
        depth > 0 ? th_make_folders(folder, depth - 1) : th_fail_errno("cannot use \"%s\"", folder);
    if (outcome == 0 && mkdir(folder, 0700) != 0 && errno != EEXIST)
        return th_fail_errno("cannot make \"%s\"", folder);
    return outcome;
}
