#include "symbols/mapped.h"

#include "base/error.h"
#include "base/files.h"
#include "machine/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

/* ---- Mappings ---- */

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

/* ---- Their files ---- */

struct own_mapping {
    uint64_t start, inode;
};

static int find_own(const struct th_area *area, void *context) {
    struct own_mapping *own = context;
    if (area->start <= own->start && own->start < area->end)
        own->inode = area->inode;
    return own->inode != 0;
}

/* The inode that the kernel shows for a mapping of the file, or 0. */
static uint64_t inode_when_mapped(const char *path) {
    struct stat status;
    int descriptor = th_open_regular(path, &status);
    if (descriptor < 0)
        return 0;
    void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (page == MAP_FAILED)
        return 0;
    struct own_mapping own = {(uintptr_t)page, 0};
    char *text = th_maps_read(0);
    if (text)
        th_each_area(text, find_own, &own);
    free(text);
    munmap(page, 1);
    return own.inode;
}

/* Devices are not compared, since btrfs and overlayfs give stat() other ones than mappings. On
 * overlayfs a mapping may also show the inode of the layer below, while stat() gives that with the
 * layer in its high bits, or the inode from before a copy to the upper layer. */
static bool has_inode(const char *path, uint64_t inode, struct stat *status) {
    struct statfs system;
    if (stat(path, status))
        return false;
    if (status->st_ino == inode)
        return true;
    return statfs(path, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC &&
           ((uint32_t)status->st_ino == inode || inode_when_mapped(path) == inode);
}

/* By ctime, since `cp -p` and tar set mtime back; but deleting a file changes that too. A time in
 * the future comes from another machine's clock, and tells nothing. */
static bool has_changed_since(const struct stat *status, uint64_t time_ns) {
    uint64_t changed_ns = th_timespec_ns(status->st_nlink ? status->st_ctim : status->st_mtim);
    return time_ns && changed_ns > time_ns && changed_ns <= th_system_ns(CLOCK_REALTIME);
}

static void cut_deleted_mark(char *path) {
    static const char mark[] = " (deleted)";
    size_t length = strlen(path);
    if (length >= sizeof mark && strcmp(path + length - strlen(mark), mark) == 0)
        path[length - strlen(mark)] = '\0';
}

bool th_mapped_is_at(struct th_mapped *mapped, const char *path) {
    return has_inode(path, mapped->area.inode, &mapped->status) &&
           !has_changed_since(&mapped->status, mapped->area.as_of_ns);
}

struct search {
    struct th_mapped *mapped;
    char path[PATH_MAX + 64]; /* the last that was tried */
    bool is_found;
};

PRINTF(2) static bool try_path(struct search *search, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(search->path, sizeof search->path, format, arguments);
    va_end(arguments);
    return search->is_found = th_mapped_is_at(search->mapped, search->path);
}

/* The process may be in a chroot or a container. `pid` is 0 for our own root. */
static bool try_root(struct search *search, pid_t pid) {
    struct th_mapped *mapped = search->mapped;
    *mapped->root = '\0';
    if (pid)
        snprintf(mapped->root, sizeof mapped->root, "/proc/%d/root", pid);
    return mapped->is_at_path = try_path(search, "%s%s", mapped->root, mapped->area.path);
}

/* A descriptor may be of another file system, so its name must match too. */
static bool try_descriptor(const char *name, void *context) {
    struct search *search = context;
    char target[PATH_MAX] = "";
    if (try_path(search, "/proc/%d/fd/%s", search->mapped->pid, name) &&
        readlink(search->path, target, sizeof target - 1) > 0)
        cut_deleted_mark(target);
    const char *wanted = basename(search->mapped->area.path);
    search->is_found = *target && strncmp(basename(target), wanted, strlen(basename(target))) == 0;
    return !search->is_found;
}

/* While the process lives, /proc leads to its deleted files. map_files needs privileges. */
static bool try_process(struct search *search) {
    const struct th_mapped *mapped = search->mapped;
    if (try_path(search, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapped->pid, mapped->area.start,
                 mapped->area.end) ||
        try_path(search, "/proc/%d/exe", mapped->pid))
        return true;
    char folder[32];
    snprintf(folder, sizeof folder, "/proc/%d/fd", mapped->pid);
    if (!mapped->area.is_data)
        th_each_entry(folder, try_descriptor, search);
    return search->is_found;
}

static bool is_same_inode(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Our own path is preferred if it leads to the same file, as it outlasts the process. A process
 * that has gone most likely had its parent's root. */
static int search_for(struct search *search) {
    struct th_mapped *mapped = search->mapped;
    struct stat ours;
    if (try_root(search, mapped->pid)) {
        if (stat(mapped->area.path, &ours) == 0 && is_same_inode(&ours, &mapped->status))
            *mapped->root = '\0';
        return 0;
    }
    if (try_root(search, 0) || (mapped->parent && try_root(search, mapped->parent)) ||
        try_process(search))
        return 0;
    return access(mapped->area.path, F_OK) && errno == EACCES ? -EACCES : -ESTALE;
}

int th_mapped_find(struct th_mapped *mapped, char *path) {
    mapped->area.path = path;
    int error = search_for(&(struct search){.mapped = mapped});
    if (!mapped->is_at_path)
        cut_deleted_mark(path);
    return error;
}

bool th_mapped_own_path(const struct th_mapped *mapped, char path[PATH_MAX]) {
    ssize_t length =
        mapped->is_at_path && *mapped->root ? readlink(mapped->root, path, PATH_MAX) : 0;
    if (length <= 1 || (size_t)length + strlen(mapped->area.path) >= PATH_MAX)
        return false;
    snprintf(path + length, PATH_MAX - (size_t)length, "%s", mapped->area.path);
    struct stat ours;
    return stat(path, &ours) == 0 && is_same_inode(&ours, &mapped->status);
}

/* The file may lose its name between the search and the opening. */
int th_mapped_open(const struct th_mapped *mapped, struct th_elf_file *file) {
    struct th_mapped again = *mapped;
    struct search search = {.mapped = &again};
    int error = -ENOENT;
    for (int tries = 0; error == -ENOENT && tries < 2; tries++) {
        if ((error = search_for(&search)))
            return error;
        if (again.is_at_path)
            snprintf(search.path, sizeof search.path, "%s%s", again.root, again.area.path);
        error = th_elf_open(file, search.path);
    }
    if (error)
        return error == -ENOENT ? -ESTALE : error;
    if (is_same_inode(&file->status, &mapped->status) &&
        th_same_contents(&file->status, &mapped->status))
        return 0;
    th_elf_close(file);
    return -ESTALE;
}
