/* Turns a snapshot into the regions of a result. */
#pragma once

#include "regions/snapshot.h"

#include <jansson.h>

/* Adds "regions", "regions_total", "probe_cost" and any warnings. Reorders the snapshot's parts. */
void th_regions_add_to(json_t *result, struct th_snapshot *snapshot);
