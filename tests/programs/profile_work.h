/* For programs whose profiles are known. */
#pragma once

#include "../support/spin.h"
#include "scenarios.h"

/* Sanitizers would add loads and faults of their own. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

#ifdef __clang__
#define KEPT_APART __attribute__((noinline))
#else
#define KEPT_APART                                                                                 \
    __attribute__((noipa)) /* nor cloned under another name, nor merged with a twin */
#endif

/* One that is in the profile under its own name, and one that is part of its caller. */
#define FUNCTION static UNSANITIZED KEPT_APART
#define INLINED static inline UNSANITIZED __attribute__((always_inline))

/* Takes exactly one page fault for each. */
INLINED void fault(volatile char *pages, size_t count, size_t page_bytes) {
    for (size_t i = 0; i < count; i++)
        pages[i * page_bytes] = 1;
}
