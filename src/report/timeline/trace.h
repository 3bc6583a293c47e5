/* Results as one trace, with their calls and series on one axis of time. */
#pragma once

#include <jansson.h>

/* `names` says where each result came from. What the trace lacks is added to `warnings`, an array,
 * in sentences. Fails if no result has a timeline or a series. */
int th_trace_save(const json_t *results, char *const *names, const char *path, json_t *warnings);
