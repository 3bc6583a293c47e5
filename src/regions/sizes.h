/* Makes one row of a routine's size classes, with the breakdown inside it. */
#pragma once

#include "regions/snapshot.h"

#include <jansson.h>

/* th_regions_add_to(), with "sizes" in the row of each routine. Changes the snapshot's parts. */
void th_sizes_add_to(json_t *result, struct th_snapshot *snapshot);
