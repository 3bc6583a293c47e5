/* Loops that do nothing but arithmetic, or nothing but read, as fast as a core can. */
#pragma once

#include "base/common.h"

#include <tallyho.h>

enum { PRECISIONS = 2, READ_UNIT = 512 };

/* The loops for one instruction set. */
struct th_kernel {
    const char *name; /* NULL ends the table */
    bool (*is_usable)(void);
    void (*compute[PRECISIONS])(uint64_t turns); /* by tallyho_precision; `turns` is not 0 */
    unsigned flops_per_turn[PRECISIONS];
    /* `start` and `bytes` are multiples of READ_UNIT, and `bytes` is not 0. */
    void (*read)(const char *start, size_t bytes);
};

/* From the narrowest to the widest. The first is always usable. */
extern const struct th_kernel th_kernels[];

const struct th_kernel *th_kernel_widest(void);

/* NULL if there is none. */
const struct th_kernel *th_kernel_named(const char *name);

/* Removes a stretch of memory from every cache. */
void th_evict(const char *start, size_t bytes);
