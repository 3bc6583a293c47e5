/* The two kinds of thing in a trace. Each adds processes whose names start with `prefix`. Their own
 * time 0 is at `offset_ns` in the trace. */
#pragma once

#include "report/timeline/events.h"

void th_trace_add_calls(struct th_trace *trace, const json_t *timeline, const char *prefix,
                        uint64_t offset_ns);

void th_trace_add_series(struct th_trace *trace, const json_t *series, const char *prefix,
                         uint64_t offset_ns);
