#include "base/files.h"

#include "base/shortage.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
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
