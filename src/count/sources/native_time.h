/* The time that a program would take by itself: in user mode, and without translation. */
#pragma once

#include "count/sources/layout.h"

/* For a count of `span`, at `per_ns`, over a difference of words. Estimated cycles get their value.
 * Cycles lose tallyho's own cost, and a plain time only has it stated. Both get their doubt. */
void th_native_time_apply(const struct th_timing *timing, const uint64_t *difference,
                          enum th_span span, double per_ns, struct th_count *count);
