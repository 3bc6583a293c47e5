/* Results as one trace in the Trace Event Format, which Perfetto and Chrome read. Their calls and
 * series are on one axis of time. */
#pragma once

#include "report/view.h"

/* `names` says where each result came from. What the trace lacks is added to `warnings`, in
 * sentences that live in `arena`. Fails if no result has a timeline or a series. */
int th_trace_save(const struct th_result *results, size_t count, const char *const *names,
                  const char *path, struct th_arena *arena, struct th_texts *warnings);

/* A note that says how to see it. `timeline` may be NULL. */
void th_view_timeline(struct th_view *view, const struct th_timeline *timeline);
