/* Why perf_event says no, and what the user can do about it. */
#pragma once

#include "count/sources/perf/counter.h"

enum { PARANOID_UNKNOWN = -99 };

/* kernel.perf_event_paranoid */
long th_perf_paranoid(void);

/* Sets the error text to the cause and remedy of there being no PMU, and fails. */
int th_perf_fail_no_pmu(void);

/* The same for `code`, the errno from opening `counter` on `task` (0 for the calling thread). */
int th_perf_fail_open(int code, const struct th_perf_counter *counter, pid_t task);

/* The setting that keeps the kernel from allowing user reads, as a remedy; NULL if none does. */
const char *th_perf_user_read_remedy(void);
