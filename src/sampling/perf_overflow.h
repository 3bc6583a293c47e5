/* What th_perf_overflow can tell beyond the interface. */
#pragma once

#include "sampling/overflow.h"

/* The share of its enabled time in which it had the hardware. Async-signal-safe. */
double th_perf_overflow_coverage(struct th_overflow *overflow);
