/* Turns the logged calls of a snapshot into the timeline of a result. */
#pragma once

#include "regions/snapshot.h"

#include <jansson.h>

/* Adds "timeline" if any process kept a log, and a warning if calls did not fit. */
void th_timeline_add_to(json_t *result, const struct th_snapshot *snapshot);
