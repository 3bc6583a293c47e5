#include "host/tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct wanted {
    int32_t id;
    bool (*is_it)(pid_t task, void *user_data);
    void *user_data;
};

/* The last number on the NSpid line. */
static int32_t innermost_id(pid_t task) {
    char path[32], text[4096] = "";
    snprintf(path, sizeof path, "/proc/%d/status", task);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    char *line = read(file, text, sizeof text - 1) > 0 ? strstr(text, "\nNSpid:") : NULL;
    close(file);
    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    return (int32_t)strtol(strrchr(line, '\t') ?: "", NULL, 10);
}

static pid_t search_process(pid_t process, const struct wanted *wanted);

/* NOLINTNEXTLINE(misc-no-recursion) */
static pid_t search_children(pid_t task, const struct wanted *wanted) {
    char path[64], text[256];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", task, task);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    pid_t found = 0, child = 0;
    for (ssize_t length; !found && (length = read(file, text, sizeof text)) > 0;) {
        for (const char *at = text; !found && at < text + length; at++) {
            found = *at == ' ' ? search_process(child, wanted) : 0;
            child = *at == ' ' ? 0 : 10 * child + (*at - '0');
        }
    }
    close(file);
    return found;
}

/* A child that was forked during a request has a copy of it, so the id must match too. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static pid_t search_process(pid_t process, const struct wanted *wanted) {
    char path[32];
    struct dirent64 entries[2];
    snprintf(path, sizeof path, "/proc/%d/task", process);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    pid_t found = 0;
    for (ssize_t length; !found && (length = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (ssize_t offset = 0; !found && offset < length;) {
            const struct dirent64 *entry = (const void *)((const char *)entries + offset);
            pid_t task = (pid_t)strtol(entry->d_name, NULL, 10);
            offset += entry->d_reclen;
            if (task > 0)
                found = wanted->is_it(task, wanted->user_data) && innermost_id(task) == wanted->id
                            ? task
                            : search_children(task, wanted);
        }
    }
    close(folder);
    return found;
}

/* A list of children can skip one while others end. */
pid_t th_find_task(pid_t root, int32_t id, bool (*is_it)(pid_t task, void *user_data),
                   void *user_data) {
    pid_t task = 0;
    for (int tries = 0; !task && tries < 3; tries++)
        task = search_process(root, &(struct wanted){id, is_it, user_data});
    return task;
}
