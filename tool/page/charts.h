/* The data of the page's charts, from the parts of a result that they draw. */
#pragma once

#include "script.h"

/* One object. Fails only if a profile's lists do not agree, or for want of memory. */
int chart_put(struct script *script, const char *key, struct th_chart chart);

/* The source text that charts of a function's or a line's source refer to. */
void chart_put_sources(struct script *script, const char *key, const struct th_profile *profile);
