#include "symbols/mapped.h"

#include "machine/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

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

/* By ctime, since `cp -p` and tar set mtime back. A time in the future comes from another machine's
 * clock, and tells nothing. */
static bool has_changed_since(const struct stat *status, uint64_t time_ns) {
    uint64_t changed_ns =
        (uint64_t)status->st_ctim.tv_sec * NS_PER_SECOND + (uint64_t)status->st_ctim.tv_nsec;
    return time_ns && changed_ns > time_ns && changed_ns <= th_system_ns(CLOCK_REALTIME);
}

static bool cut_deleted_mark(char *path) {
    static const char mark[] = " (deleted)";
    size_t length = strlen(path);
    if (length < sizeof mark || strcmp(path + length - strlen(mark), mark))
        return false;
    path[length - strlen(mark)] = '\0';
    return true;
}

void th_mapped_note(struct th_mapped *mapped, const struct th_area *area, char *path, pid_t pid) {
    *mapped = (struct th_mapped){
        .path = path, .inode = area->inode, .pid = pid, .start = area->start, .end = area->end};
    if (has_inode(path, area->inode, &mapped->status)) {
        mapped->is_stale = has_changed_since(&mapped->status, area->as_of_ns);
        mapped->is_at_path = !mapped->is_stale;
    } else {
        cut_deleted_mark(path);
    }
}

static int open_at(const char *path, const struct th_mapped *mapped, struct th_elf_file *file) {
    struct stat status;
    if (!has_inode(path, mapped->inode, &status))
        return -ESTALE;
    int error = th_elf_open(file, path);
    if (error)
        return error;
    if (file->status.st_ino == status.st_ino &&
        (!mapped->is_at_path || th_same_contents(&file->status, &mapped->status)))
        return 0;
    th_elf_close(file);
    return -ESTALE;
}

/* While the process lives, /proc leads to its deleted files and into its container. */
static int open_through_process(const struct th_mapped *mapped, struct th_elf_file *file) {
    char paths[3][PATH_MAX];
    snprintf(paths[0], PATH_MAX, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mapped->pid,
             mapped->start, mapped->end);
    snprintf(paths[1], PATH_MAX, "/proc/%d/exe", mapped->pid);
    snprintf(paths[2], PATH_MAX, "/proc/%d/root%s", mapped->pid, mapped->path);
    int error = -ESTALE;
    for (size_t i = 0; error == -ESTALE && i < LENGTH(paths); i++)
        error = open_at(paths[i], mapped, file);
    return error;
}

int th_mapped_open(const struct th_mapped *mapped, struct th_elf_file *file) {
    if (mapped->is_stale)
        return -ESTALE;
    int error = mapped->is_at_path ? open_at(mapped->path, mapped, file) : -ESTALE;
    if (error == -ESTALE)
        error = open_through_process(mapped, file);
    if (error == -ESTALE && access(mapped->path, F_OK) && errno == EACCES)
        return -EACCES;
    return error;
}
