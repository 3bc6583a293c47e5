/* YAJL, elfutils, the demanglers and the C library all allocate, and what they do without memory
 * is to call a file damaged, leave a name out, or crash. The tool defines malloc() so that none of
 * them sees a failure. No file is being written at such a moment, since a save allocates nothing.
 */
#include "base/shortage.h"
#include "cli.h"
#include "subject.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static pid_t main_thread;
static int failure_status;

static __attribute__((noreturn)) void give_up(void) {
    STORE(main_thread, 0);
    th_shortage_note(ENOMEM);
    th_shortage_check();
    complain(0);
    watch_outlast_command();
    quick_exit(failure_status);
}

enum { STACK_BYTES = 512 << 10 }; /* one frame of libdw's takes 150 KiB */

static __attribute__((noinline)) void grow_stack(void) {
    volatile char bytes[STACK_BYTES];
    bytes[0] = 0;
    (void)bytes;
}

/* A stack that cannot grow for want of address space gives SIGSEGV, so it grows while it can. */
static void reserve_stack(void) {
    struct rlimit stack;
    if (!th_memory_is_limited() || getrlimit(RLIMIT_STACK, &stack) != 0 ||
        stack.rlim_cur < (rlim_t)2 * STACK_BYTES)
        return;
    void *trial = mmap(NULL, STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED)
        give_up();
    munmap(trial, STACK_BYTES);
    grow_stack();
}

void exit_when_memory_runs_out(int status) {
    main_thread = gettid();
    failure_status = status;
    reserve_stack();
}

#ifndef TALLYHO_SANITIZED /* a sanitizer has its own allocator */

/* A size from a damaged file may be more than the machine has. Its reader knows what to say. */
static bool is_absurd(size_t count, size_t size) {
    struct sysinfo machine;
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ||
           (sysinfo(&machine) == 0 && bytes / machine.mem_unit > machine.totalram);
}

/* Other threads and our forked helpers get NULL, and so does the wait for the command. */
static COLD void *run_out(size_t count, size_t size) {
    if (count == 0 || size == 0 || is_absurd(count, size))
        return NULL;
    if (gettid() == LOAD(main_thread))
        give_up();
    return th_needed(NULL);
}

/* The next definition is the C library's, or that of an allocator which the user has preloaded. */
#define NEXT(function)                                                                             \
    ({                                                                                             \
        static __typeof__(function) *next;                                                         \
        if (UNLIKELY(!LOAD(next)))                                                                 \
            STORE(next, (__typeof__(next))dlsym(RTLD_NEXT, #function));                            \
        LOAD(next);                                                                                \
    })

void *malloc(size_t size) {
    return NEXT(malloc)(size) ?: run_out(1, size);
}

/* Before glibc 2.34 dlsym() calls calloc() once, and copes with NULL. */
void *calloc(size_t nmemb, size_t size) {
    static __thread volatile bool is_looking;
    if (is_looking)
        return NULL;
    is_looking = true;
    __typeof__(calloc) *next_calloc = NEXT(calloc);
    is_looking = false;
    return next_calloc(nmemb, size) ?: run_out(nmemb, size);
}

void *realloc(void *ptr, size_t size) {
    return NEXT(realloc)(ptr, size) ?: run_out(1, size);
}

#endif
