#include "base/exec.h"

#include "base/library.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

/* ---- Finding the program ---- */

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

/* ---- Starting it ---- */

static void add_range(struct th_exec *exec, uintptr_t start, uintptr_t end) {
    if (start < end && exec->range_count < MOST_CLEAN_RANGES)
        exec->ranges[exec->range_count++] = (struct th_clean_range){start, end - start};
}

/* The pages around this file's code and around syscall() stay, since they run until the exec. */
static int add_clean_ranges(struct dl_phdr_info *object, size_t size, void *exec) {
    (void)size;
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t own = (uintptr_t)th_exec & -page, theirs = (uintptr_t)syscall & -page;
    const uintptr_t kept[] = {MIN(own, theirs), MAX(own, theirs)};
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++) {
        if (at->p_type != PT_LOAD || at->p_flags & PF_W)
            continue;
        uintptr_t start = roundup(object->dlpi_addr + at->p_vaddr, page);
        uintptr_t end = (object->dlpi_addr + at->p_vaddr + at->p_memsz) & -page;
        for (size_t i = 0; i < LENGTH(kept); i++) {
            if (kept[i] >= start && kept[i] < end) {
                add_range(exec, start, kept[i] - page);
                start = kept[i] + 2 * page;
            }
        }
        add_range(exec, start, end);
    }
    return 0;
}

void th_exec_prepare(struct th_exec *exec) {
    *exec = (struct th_exec){syscall,
                             .peak_reset = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC)};
    th_library_unload_all();
    dl_iterate_phdr(add_clean_ranges, exec);
}

void th_exec_drop_pages(const struct th_exec *exec) {
    char reset_peak = '5';
    for (size_t i = 0; i < exec->range_count; i++)
        exec->syscall(SYS_madvise, exec->ranges[i].start, exec->ranges[i].bytes, MADV_DONTNEED);
    exec->syscall(SYS_write, exec->peak_reset, &reset_peak, sizeof reset_peak);
}

/* execvp() has the last word on errors, and runs scripts that name no interpreter. */
void th_exec(const struct th_exec *exec, const char *path, char *const *words) {
    const char *slash = path;
    while (*slash && *slash != '/')
        slash++;
    if (*slash)
        exec->syscall(SYS_execve, path, words, environ);
    execvp(path, words);
}

void th_exec_reporting(const struct th_exec *exec, const char *path, char *const *words,
                       int channel) {
    struct rusage usage;
    th_exec_drop_pages(exec);
    exec->syscall(SYS_getrusage, RUSAGE_SELF, &usage);
    exec->syscall(SYS_sendto, channel, &usage, sizeof usage, MSG_NOSIGNAL, NULL, 0);
    th_exec(exec, path, words);
}
