/* The innermost frame of a waiting thread, such as "[waiting in read] load_config". Its name says
 * why the thread waited and which of the program's functions asked for that, and it has that
 * function's source line. So every list and export tells waiting from running. */
#pragma once

#include "symbols/modules.h"

/* The module of all such frames. */
#define WAITING_MODULE "[waiting]"

/* The one frame of time on a CPU for which the timer gave no samples. */
#define UNSAMPLED_FUNCTION "[running, not sampled]"

#ifdef __x86_64__
enum { SYSTEM_CALL_BYTES = 2 };
#else
enum { SYSTEM_CALL_BYTES = 4 };
#endif

/* A cause from 0 up is the number of a system call. */
enum th_wait_cause {
    CAUSE_NO_SYSTEM_CALL = -1, /* a page fault, or a stop */
    CAUSE_FOREIGN_CALL = -2,   /* of a 32-bit program, which has other numbers */
    CAUSE_NO_CPU = -3,
    CAUSE_UNSEEN = -4,
    CAUSE_UNSAMPLED = -5, /* which is no wait */
};

/* `frames` are the thread's own, from the innermost out, and may be none. */
struct th_place th_wait_place(struct th_modules *modules, long cause, const struct th_place *frames,
                              size_t depth);
