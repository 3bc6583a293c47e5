/* Brings in the recorder at the first call, with the program's own C library. */
#include "hook/hook.h"
#include "hook/symbols.h"
#include "settings.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* Before glibc 2.34, dlmopen() is in a library of its own. */
static const struct link_map *libc, *libdl;

void th_hook_offer(const struct link_map *map, const char *file) {
    if (th_is_text(file, "libc.so.6"))
        libc = map;
    else if (th_is_text(file, "libdl.so.2"))
        libdl = map;
}

static struct iovec piece(const char *text) {
    struct iovec whole = {(void *)text, 0};
    while (text[whole.iov_len])
        whole.iov_len++;
    return whole;
}

void th_hook_complain(const char *text, const char *more) {
    struct iovec line[] = {piece("tallyho: "), piece(text), piece(more), piece("\n")};
    th_hook_system_call(STDERR_FILENO, (long)line, LENGTH(line), 0, 0, 0, SYS_writev);
}

static void *find(const char *name) {
    void *function = libc ? th_symbols_find(libc, name) : NULL;
    return function || !libdl ? function : th_symbols_find(libdl, name);
}

/* The recorder's entry, or NULL, having said why. A handle is a link map. */
static void *start_recorder(void) {
    static const char failure[] = "the BLAS calls of a process are not measured: ";
    __typeof__(dlmopen) *open = find("dlmopen");
    __typeof__(dlerror) *explain = find("dlerror");
    if (!open || !explain) {
        th_hook_complain(failure, "before glibc 2.34 it needs LD_PRELOAD=libdl.so.2");
        return NULL;
    }
    const struct link_map *map = open(LM_ID_BASE, "$ORIGIN/" BLAS_RECORDER_FILE, RTLD_NOW);
    __typeof__(tallyho_blas_start) *start = map ? th_symbols_find(map, "tallyho_blas_start") : NULL;
    if (!start)
        th_hook_complain(failure, explain() ?: BLAS_RECORDER_FILE " is not tallyho's");
    return start ? start(&th_hook_objects) : NULL;
}

void th_hook_load(void) {
    tr_uncount(th_hook_objects.hook_code); /* the thread may have come under translation by now */
    int *(*locate_errno)(void) = find("__errno_location");
    int saved_errno = locate_errno ? *locate_errno() : 0;
    void *entry = start_recorder() ?: (void *)th_hook_pass;
    PUBLISH(th_hook_entry, entry);
    if (locate_errno)
        *locate_errno() = saved_errno;
}
