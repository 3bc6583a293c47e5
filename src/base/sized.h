/* Public structs that start with their size, so that they can grow without breaking callers. */
#pragma once

#include "base/error.h"

#include <string.h>

/* Copies the caller's struct over ours, which is zeroed. A caller built against a later header is
 * welcome as long as it leaves the fields that we do not know at zero. */
static inline int th_sized_import(void *ours, size_t our_size, const void *theirs) {
    memset(ours, 0, our_size);
    if (!theirs)
        return 0;
    size_t size = *(const size_t *)theirs;
    if (size < sizeof size || size > 4096)
        return FAIL(EINVAL, "the options' size field is %zu: set it to sizeof the struct", size);
    for (size_t i = our_size; i < size; i++)
        if (((const char *)theirs)[i])
            return FAIL(E2BIG, "the options use a field that this libtallyho does not know");
    memcpy(ours, theirs, MIN(size, our_size));
    return 0;
}

/* Fills as much of the caller's struct as both sides know, and zeroes the rest. */
static inline int th_sized_export(void *theirs, const void *ours, size_t our_size) {
    size_t size = theirs ? *(size_t *)theirs : 0;
    if (size <= sizeof size || size > 4096)
        return FAIL(EINVAL, "the struct's size field is %zu: set it to sizeof the struct", size);
    memset(theirs, 0, size);
    memcpy(theirs, ours, MIN(size, our_size));
    *(size_t *)theirs = size;
    return 0;
}
