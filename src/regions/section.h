/* Turns a snapshot into the regions and the timeline of a result. */
#pragma once

#include "regions/snapshot.h"
#include "result/types.h"

/* Sets its regions, regions_total, probe_cost, peak and timeline, as far as the snapshot has them,
 * and adds any warnings. A result that describes no machine, such as a zeroed one, gets no peak.
 * The result borrows nothing from the snapshot, which is afterwards fit only to be freed. */
void th_regions_add_to(struct th_result *result, struct th_snapshot *snapshot);
