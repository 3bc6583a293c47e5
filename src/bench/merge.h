/* Gives the regions of a timed run the figures that another pass is there for. Their calls and
 * times stay as they are. */
#pragma once

#include "bench/passes.h"

#include <jansson.h>

void th_pass_merge_region(const struct th_pass *pass, json_t *region, const json_t *other);

/* The same for two lists, by name. */
void th_pass_merge_regions(const struct th_pass *pass, json_t *regions, const json_t *others);
