#include "profile/wait_sites.h"

#include "base/text.h"
#include "profile/names.h"

#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

/* ---- Causes ---- */

/* The system calls that commonly wait. The last are too new for some headers, and have the same
 * number on every architecture. */
#define CALL(name) [SYS_##name] = #name
/* clang-format off */
static const char *const system_calls[] = {
    CALL(read), CALL(write), CALL(readv), CALL(writev), CALL(pread64), CALL(pwrite64), CALL(preadv),
    CALL(pwritev), CALL(preadv2), CALL(pwritev2), CALL(openat), CALL(close), CALL(ioctl),
    CALL(fcntl), CALL(flock), CALL(fsync), CALL(fdatasync), CALL(sync), CALL(syncfs),
    CALL(sync_file_range), CALL(msync), CALL(fallocate), CALL(ftruncate), CALL(getdents64),
    CALL(newfstatat), CALL(fstat), CALL(statx), CALL(unlinkat), CALL(renameat2), CALL(mkdirat),
    CALL(readlinkat), CALL(faccessat), CALL(sendfile), CALL(splice), CALL(tee), CALL(vmsplice),
    CALL(copy_file_range), CALL(ppoll), CALL(pselect6), CALL(epoll_pwait), CALL(nanosleep),
    CALL(clock_nanosleep), CALL(restart_syscall), CALL(futex), CALL(sched_yield), CALL(wait4),
    CALL(waitid), CALL(clone), CALL(execve), CALL(execveat), CALL(exit), CALL(exit_group),
    CALL(rt_sigsuspend), CALL(rt_sigtimedwait), CALL(kill), CALL(tgkill), CALL(accept),
    CALL(accept4), CALL(connect), CALL(recvfrom), CALL(recvmsg), CALL(recvmmsg), CALL(sendto),
    CALL(sendmsg), CALL(sendmmsg), CALL(msgrcv), CALL(msgsnd), CALL(semop), CALL(semtimedop),
    CALL(mq_timedreceive), CALL(mq_timedsend), CALL(io_getevents), CALL(io_submit),
    CALL(io_uring_enter), CALL(mmap), CALL(munmap), CALL(mremap), CALL(mprotect), CALL(madvise),
    CALL(mlock), CALL(brk), CALL(membarrier), CALL(getrandom), CALL(ptrace),
#ifdef __x86_64__
    CALL(open), CALL(stat), CALL(lstat), CALL(access), CALL(unlink), CALL(rename), CALL(mkdir),
    CALL(poll), CALL(select), CALL(epoll_wait), CALL(pause), CALL(fork), CALL(vfork),
#endif
    [435] = "clone3", [437] = "openat2", [441] = "epoll_pwait2", [449] = "futex_waitv",
};
/* clang-format on */

static int put_cause(char *text, size_t size, long cause) {
    static const char *const others[] = {[-CAUSE_NO_SYSTEM_CALL] =
                                             "[waiting in a page fault or stop]",
                                         [-CAUSE_FOREIGN_CALL] = "[waiting in a system call]",
                                         [-CAUSE_NO_CPU] = "[waiting for a CPU]",
                                         [-CAUSE_UNSEEN] = "[waiting, not seen]",
                                         [-CAUSE_UNSAMPLED] = UNSAMPLED_FUNCTION};
    if (cause < 0)
        return snprintf(text, size, "%s", others[-cause]);
    if (cause < (long)LENGTH(system_calls) && system_calls[cause])
        return snprintf(text, size, "[waiting in %s]", system_calls[cause]);
    return snprintf(text, size, "[waiting in system call %ld]", cause);
}

/* ---- Sites ----
 * The function that asked for a wait is the innermost that is not of a standard library. */

static bool starts_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && !th_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes;
}

#define STARTS_WITH_ANY(text, ...) starts_with_any(text, (const char *const[]){__VA_ARGS__, NULL})

static bool is_standard_module(const char *path) {
    if (strstr(path, "/lib/python3") && !strstr(path, "-packages/"))
        return true;
    return th_is_loader(basename(path)) ||
           STARTS_WITH_ANY(basename(path), "libc.so", "libc-2", "libpthread", "librt.", "libstdc++",
                           "libc++", "libgomp", "libomp", "libgfortran", "libasan", "libtsan",
                           "[vdso]", "<frozen ");
}

/* Of C when it is linked statically, C++, Rust, Go, Java, Node.js, and the JVM's stubs. */
static bool is_standard(const struct th_source_line *line) {
    if (line->file && (strstr(line->file, "/include/c++/") || strstr(line->file, "/rustc/")))
        return true;
    for (size_t i = 0; i < LENGTH(system_calls); i++)
        if (system_calls[i] && th_same_text(line->function, system_calls[i]))
            return true;
    return !line->function ||
           STARTS_WITH_ANY(line->function, "__", "_IO_", "pthread_",
                           "std::", "void std::", "core::", "<std::", "runtime.", "runtime/",
                           "syscall.", "internal/", "os.", "java.", "jdk.", "sun.", "Interpreter",
                           "StubRoutines", "call_stub", "Builtin:", "uv_", "v8::");
}

/* Looks among the functions that are inlined at the place too. May leave `found` empty. */
static void find_own_line(struct th_modules *modules, struct th_place place, bool must_be_managed,
                          struct th_source_line *found) {
    struct th_source_line lines[64];
    struct th_symbol symbol;
    if (is_standard_module(th_module_path(modules, place.module)) ||
        !th_symbol_at(modules, place, &symbol) ||
        (must_be_managed && !symbol.is_generated && !symbol.is_script))
        return;
    size_t count = th_quick_lines_at(modules, place, lines, LENGTH(lines));
    for (size_t i = 0; !found->function && i < count; i++)
        if (!is_standard(&lines[i]))
            *found = lines[i];
}

/* Where a runtime runs the program, its own native functions say little. */
static struct th_source_line find_site(struct th_modules *modules, const struct th_place *frames,
                                       size_t depth) {
    struct th_source_line site = {0};
    for (size_t i = 0; !site.function && i < depth; i++)
        find_own_line(modules, frames[i], true, &site);
    for (size_t i = 0; !site.function && i < depth; i++)
        find_own_line(modules, frames[i], false, &site);
    return site;
}

struct th_place th_wait_place(struct th_modules *modules, long cause, const struct th_place *frames,
                              size_t depth) {
    struct th_source_line site = find_site(modules, frames, depth);
    char name[512];
    size_t length = (size_t)put_cause(name, sizeof name, cause);
    if (site.function)
        snprintf(name + length, sizeof name - length, " %.400s", th_short_name(site.function).text);
    site.function = name;
    return th_made_place(modules, cause == CAUSE_UNSAMPLED ? "[running]" : WAITING_MODULE, site);
}
