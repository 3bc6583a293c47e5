/* Inclusive samples in a tree of calls. */
#pragma once

#define th_calls_include th_legacy_calls_include

#include "base/rows.h"

/* The most lines that one address has: its function's, and one for each level of inlining. */
enum { MAX_INLINED_DEPTH = 128 };

struct th_call {
    uint32_t caller; /* an earlier call, or NO_ROW */
    uint32_t function;
    uint64_t samples;
};

/* Adds to each call's samples those of all that it led to. A call of a function that is already on
 * the stack gets 0, so a function's calls add up to its inclusive samples with recursion counted
 * once. */
int th_calls_include(struct th_call *calls, uint32_t count, uint32_t function_count);
