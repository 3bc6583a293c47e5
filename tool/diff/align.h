/* Which line of a function's new source stands for which of the old, though lines have moved. */
#pragma once

#include "base/arena.h"

struct th_aligned_line {
    uint32_t number;
    uint32_t partner; /* its index in the other list, or NO_ROW */
    uint64_t count;
    const char *text; /* NULL if it is not known; equal texts are equal pointers */
};
struct th_aligned_lines LIST_OF(struct th_aligned_line);

/* Sets every partner. Each list is in the order of its numbers. Without memory it notes a shortage.
 */
void th_align_lines(struct th_aligned_lines old, struct th_aligned_lines new);
