/* Preloaded, it makes calls of one kind fail in one process, from the Nth on or only that one:
 *
 *     FAULT="malloc 7"   FAULT="open 3+"   FAULT="write 1"
 *
 * With N = 0 none fails. At exit it writes how many there were to the file `calls`. Calls count
 * only while the file `calm` is not there. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef TALLYHO_SANITIZED

static char kind[16];
static long first, calls;
static bool lasts, may_be_calm;
static pid_t process;

__attribute__((constructor)) static void read_setting(void) {
    const char *setting = getenv("FAULT") ?: "";
    size_t length = strcspn(setting, " ");
    snprintf(kind, sizeof kind, "%.*s", (int)length, setting);
    first = strtol(setting + length, NULL, 10);
    lasts = strchr(setting, '+');
    process = getpid();
    may_be_calm = access("calm", F_OK) == 0;
    unsetenv("LD_PRELOAD");
}

__attribute__((destructor)) static void tell_calls(void) {
    long count = calls;
    FILE *file = first == 0 && getpid() == process ? fopen("calls", "we") : NULL;
    if (file) {
        fprintf(file, "%ld", count);
        fclose(file);
    }
}

static bool is_calm(void) {
    int before = errno;
    bool is_there = access("calm", F_OK) == 0;
    errno = before;
    return is_there;
}

static bool fails(const char *call, int error) {
    if (strcmp(call, kind) != 0 || getpid() != process || (may_be_calm && is_calm()))
        return false;
    long number = __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED);
    if (first == 0 || number < first || (number > first && !lasts))
        return false;
    errno = error;
    return true;
}

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

void *malloc(size_t size) {
    return fails("malloc", ENOMEM) ? NULL : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) {
    return fails("malloc", ENOMEM) ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    return size && fails("malloc", ENOMEM) ? NULL : __libc_realloc(ptr, size);
}

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset) {
    return fails("mmap", ENOMEM) ? MAP_FAILED : NEXT(mmap)(addr, len, prot, flags, fd, offset);
}

int open(const char *file, int oflag, ...) {
    va_list rest;
    va_start(rest, oflag);
    mode_t mode = oflag & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return fails("open", EMFILE) ? -1 : openat(AT_FDCWD, file, oflag, mode);
}

/* These are the ways in which a full disk shows. */
static bool is_draft(int file) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/.tallyho-");
}

/* A write takes only a part, and every other one is interrupted. */
ssize_t write(int fd, const void *buf, size_t n) {
    static bool was_interrupted;
    if (strcmp(kind, "write") != 0 || !is_draft(fd))
        return syscall(SYS_write, fd, buf, n);
    if ((was_interrupted = !was_interrupted)) {
        errno = EINTR;
        return -1;
    }
    return fails("write", ENOSPC) ? -1 : syscall(SYS_write, fd, buf, n / 2 + 1 < n ? n / 2 + 1 : n);
}

int fsync(int fd) {
    return fails("finish", ENOSPC) ? -1 : (int)syscall(SYS_fsync, fd);
}

int close(int fd) {
    bool has_text = strcmp(kind, "finish") == 0 && is_draft(fd) && lseek(fd, 0, SEEK_CUR) > 0;
    int status = (int)syscall(SYS_close, fd);
    return has_text && fails("finish", ENOSPC) ? -1 : status;
}

int rename(const char *old, const char *new) {
    return fails("finish", ENOSPC) ? -1 : renameat(AT_FDCWD, old, AT_FDCWD, new);
}

#endif
