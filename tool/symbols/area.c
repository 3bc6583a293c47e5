#include "symbols/area.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* The kernel writes a newline as \012, but leaves a backslash as it is. */
static void restore_newlines(char *path) {
    char *escape = strstr(path, "\\012");
    if (!escape || access(path, F_OK) == 0)
        return;
    for (; escape; escape = strstr(escape + 1, "\\012")) {
        *escape = '\n';
        memmove(escape + 1, escape + 4, strlen(escape + 4) + 1);
    }
}

static bool parse(char *line, struct th_area *area) {
    char access[5] = "";
    int used = 0;
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*x:%*x %" SCNu64 " %n", &area->start,
               &area->end, access, &area->offset, &area->inode, &used) != 5)
        return false;
    restore_newlines(line + used);
    area->path = line + used;
    area->is_data = access[2] != 'x';
    return true;
}

char *th_maps_read(pid_t thread) {
    char path[32] = "/proc/thread-self/maps", *text = NULL;
    if (thread)
        snprintf(path, sizeof path, "/proc/%d/maps", thread);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    if (getdelim(&text, &(size_t){0}, '\0', file) <= 0) {
        free(text);
        text = NULL;
    }
    fclose(file);
    return text;
}

size_t th_memory_read(pid_t thread, uint64_t address, void *bytes, size_t size) {
    struct iovec ours = {bytes, size}, theirs = {(void *)address, size};
    ssize_t length = process_vm_readv(thread, &ours, 1, &theirs, 1, 0);
    return length < 0 ? 0 : (size_t)length;
}

int th_each_area(const char *text, int (*visit)(const struct th_area *area, void *context),
                 void *context) {
    char *copy = strdup(text), *rest = copy;
    int status = copy ? 0 : FAIL_MEMORY();
    for (char *line; !status && (line = strsep(&rest, "\n"));) {
        struct th_area area = {0};
        if (parse(line, &area))
            status = visit(&area, context);
    }
    free(copy);
    return status;
}
