/* Showing a command other files than the machine's, under /proc and /sys.
 *
 * The host writes the substitutes into a folder of its own, each at its whole path. The engine puts
 * that folder's name in front of any path that leads to one, and the kernel does the rest: the
 * descriptors are real, so listing a folder or opening a file relative to it needs nothing here. */
#include "core/substitutes.h"

#include "x86/runtime.h"

#include <unistd.h>

enum { NO_FLAGS = -1, FLAGS_POINTED_AT = -2 };

static const struct lookup_call {
    uint16_t number;
    uint8_t path_index; /* any argument before it is a folder's descriptor */
    int8_t flags_index;
} lookup_calls[] = {
    {SYS_openat, 1, 2},
    {SYS_newfstatat, 1, NO_FLAGS},
    {SYS_statx, 1, NO_FLAGS},
    {SYS_open, 0, 1},
    {SYS_openat2, 1, FLAGS_POINTED_AT},
    {SYS_stat, 0, NO_FLAGS},
    {SYS_lstat, 0, NO_FLAGS},
    {SYS_access, 0, NO_FLAGS},
    {SYS_faccessat, 1, NO_FLAGS},
    {SYS_faccessat2, 1, NO_FLAGS},
    {SYS_readlink, 0, NO_FLAGS},
    {SYS_readlinkat, 1, NO_FLAGS},
    {SYS_getxattr, 0, NO_FLAGS},
    {SYS_lgetxattr, 0, NO_FLAGS},
    {SYS_chdir, 0, NO_FLAGS},
};

void substitutes_set_up(void) {
    for (size_t i = 0; i < LENGTH(lookup_calls) && engine.control->substitutes.folder[0]; i++)
        syscalls_watch(lookup_calls[i].number);
}

/* --- Reading a call --------------------------------------------------------------------------- */

static bool read_path(char path[LOOKUP_PATH_BYTES], uint64_t address) {
    size_t length = 0;
    for (uint64_t at = address; length + 1 < LOOKUP_PATH_BYTES; at++) {
        if ((at == address || at % PAGE_BYTES == 0) && !is_readable(at, 1))
            return false;
        char next = *(const char *)at;
        bool ends_name = next == '/' && length > 0;
        if (ends_name && path[length - 1] == '.' && length > 1 && path[length - 2] == '/')
            length--;
        else if (!next)
            break;
        else if (!ends_name || path[length - 1] != '/')
            path[length++] = next;
    }
    path[length] = '\0';
    return length > 0;
}

bool lookup_read(struct lookup *lookup, const struct syscall *call) {
    const struct lookup_call *kind = lookup_calls;
    while (kind->number != call->number)
        if (++kind == lookup_calls + LENGTH(lookup_calls))
            return false;
    lookup->call = *call;
    lookup->path_index = kind->path_index;
    lookup->opens = kind->flags_index != NO_FLAGS;
    lookup->open_flags = kind->flags_index >= 0 ? call->args[kind->flags_index] : 0;
    if (kind->flags_index == FLAGS_POINTED_AT && is_readable(call->args[2], sizeof(uint64_t)))
        lookup->open_flags = *(const uint64_t *)call->args[2];
    lookup->writes = lookup->open_flags & (O_ACCMODE | O_CREAT | O_TRUNC);
    return read_path(lookup->path, call->args[kind->path_index]);
}

/* --- Finding the substitute ------------------------------------------------------------------- */

static bool ends_name(char next) {
    return next == '/' || !next;
}

static bool is_at_or_below(const char *path, const char *top) {
    while (*top && *top == *path)
        top++, path++;
    return !*top && ends_name(*path);
}

static bool starts_with_same_name(const char *one, const char *other) {
    while (!ends_name(*one) && *one == *other)
        one++, other++;
    return ends_name(*one) && ends_name(*other);
}

/* Finding where a relative path starts takes a system call, which few of them are worth. */
static bool may_lead_to_substitute(const char *relative) {
    for (const char *at = engine.control->substitutes.tops; at[0] || at[1]; at++)
        if (*at == '/' && starts_with_same_name(at + 1, relative))
            return true;
    return false;
}

static void make_absolute(struct lookup *lookup) {
    char link[PROC_PATH_BYTES], whole[LOOKUP_PATH_BYTES] = "";
    int32_t folder = lookup->path_index ? (int32_t)lookup->call.args[0] : AT_FDCWD;
    proc_path(link, folder == AT_FDCWD ? "/proc/thread-self/cwd" : "/proc/thread-self/fd/#",
              (const int32_t[]){MAX(folder, 0)});
    size_t bytes = strlen(lookup->path) + 1;
    long length = KERNEL(readlink, link, whole, sizeof whole);
    if (length <= 0 || (size_t)length + 1 + bytes > sizeof whole)
        return;
    if (length > 1)
        whole[length++] = '/';
    memcpy(whole + length, lookup->path, bytes);
    memcpy(lookup->path, whole, sizeof whole);
}

static bool has_substitute(const char *path) {
    for (const char *top = engine.control->substitutes.tops; *top; top += strlen(top) + 1)
        if (is_at_or_below(path, top))
            return true;
    return false;
}

/* In another root, or once the host has gone, the folder is not there and the real files are. */
bool substitutes_serve(struct lookup *lookup, long *result) {
    const char *folder = engine.control->substitutes.folder;
    if (lookup->path[0] != '/' && may_lead_to_substitute(lookup->path))
        make_absolute(lookup);
    if (lookup->writes || !has_substitute(lookup->path))
        return false;
    char path[sizeof engine.control->substitutes.folder + LOOKUP_PATH_BYTES];
    memcpy(path, folder, strlen(folder) + 1);
    memcpy(path + strlen(folder), lookup->path, strlen(lookup->path) + 1);
    struct syscall call = lookup->call;
    call.args[lookup->path_index] = (uint64_t)path;
    *result = syscall_make(&call);
    return *result >= 0 || KERNEL(access, folder, X_OK) == 0;
}
