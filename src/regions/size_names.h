/* A routine has a region for each class of problem size, so that a call pays nothing for the
 * breakdown. Reports put them together again. Class 0 is for calls that had nothing to do, and
 * class c for sizes from 2^(c-1) to below 2^c. */
#pragma once

#include "base/common.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* After the routine's name come this and two digits. */
#define SIZE_MARK "\x1fsize"

enum { SIZE_CLASSES = 65, SIZE_SUFFIX_LENGTH = sizeof SIZE_MARK - 1 + 2 };

static inline void th_size_name(char *name, size_t room, const char *routine, unsigned class) {
    snprintf(name, room, "%s" SIZE_MARK "%02u", routine, class);
}

/* The length of the routine's name, or 0 if this is not the name of a size class. */
static inline size_t th_routine_length(const char *name) {
    const char *mark = strstr(name, SIZE_MARK);
    return mark && strlen(mark) == SIZE_SUFFIX_LENGTH ? (size_t)(mark - name) : 0;
}

struct th_size_range {
    uint64_t from, to;
};

/* `name` must be that of a size class. */
static inline struct th_size_range th_size_range_of(const char *name) {
    unsigned long class = strtoul(name + th_routine_length(name) + sizeof SIZE_MARK - 1, NULL, 10);
    uint64_t from = class ? UINT64_C(1) << (MIN(class, SIZE_CLASSES - 1) - 1) : 0;
    return (struct th_size_range){from, from ? 2 * from - 1 : 0};
}
