/* A BLAS routine has a region for each class of problem size, so that a call pays nothing for the
 * breakdown. Reports put them together again. Class 0 is for calls that had nothing to do, and
 * class c for sizes from 2^(c-1) to below 2^c. */
#pragma once

#include "base/common.h"

#include <stdio.h>

/* After the routine's name come this and two digits. */
#define SIZE_MARK "\x1fsize"

enum { SIZE_CLASSES = 65, SIZE_SUFFIX_LENGTH = sizeof SIZE_MARK - 1 + 2 };

static inline void th_size_name(char *name, size_t room, const char *routine, unsigned class) {
    snprintf(name, room, "%s" SIZE_MARK "%02u", routine, class);
}

/* The length of the routine's name, or 0 if this is not the name of a size class. */
size_t th_routine_length(const char *name);

struct th_size_range {
    uint64_t from, to;
};

/* `name` must be that of a size class. */
struct th_size_range th_size_range_of(const char *name);

struct th_snapshot;

/* Replaces each thread's size classes of a routine by one part, which has them as its `classes`. */
void th_sizes_gather(struct th_snapshot *snapshot);
