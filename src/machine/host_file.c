#include "machine/host_file.h"

#include "base/files.h"
#include "machine/processes.h"

#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

int th_host_file_create(const char *name) {
    prctl(PR_SET_NAME, HOST_PROCESS_NAME);
    return memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

struct search {
    char folder[32], target[64];
    char *path;
};

static bool visit_descriptor(const char *name, void *context) {
    const struct search *search = context;
    char path[HOST_PATH_SIZE], target[sizeof search->target] = "";
    snprintf(path, sizeof path, "%s/%s", search->folder, name);
    if (readlink(path, target, sizeof target - 1) < 0 || strcmp(target, search->target) != 0)
        return true;
    memcpy(search->path, path, sizeof path);
    return false;
}

bool th_host_file_find(const char *name, char path[HOST_PATH_SIZE]) {
    struct search search = {.path = path};
    snprintf(search.target, sizeof search.target, "/memfd:%s (deleted)", name);
    struct th_process ancestor = {.parent = getauxval(AT_SECURE) ? 0 : getppid()};
    path[0] = '\0';
    while (!path[0] && ancestor.parent > 0 && th_process_read(ancestor.parent, &ancestor)) {
        snprintf(search.folder, sizeof search.folder, "/proc/%d/fd", ancestor.pid);
        if (strcmp(ancestor.name, HOST_PROCESS_NAME) == 0)
            th_each_entry(search.folder, visit_descriptor, &search);
    }
    return path[0];
}
