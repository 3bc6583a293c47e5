/* System calls without the C library, which inside the measured program is not ours to use. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>

/* Returns the result or -errno. */
static inline long tr_system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* For a call of our own. The engine gives -ENOSYS for one that the program's filters forbid. */
#if __STDC_HOSTED__
#define tr_own_call tr_system_call
#else
long tr_own_call(long number, long a, long b, long c, long d, long e, long f);
#endif

#define KERNEL_(number, a, b, c, d, e, f, ...)                                                     \
    tr_own_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define KERNEL(name, ...) KERNEL_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

static inline int tr_is_error(long result) {
    return (unsigned long)result > -4096UL;
}
