/* The data of the page's charts, from the parts of a result that they draw. */
#pragma once

#include "script.h"

/* One object. Those of a profile only refer to its code (code.h). */
void chart_put(struct script *script, const char *key, struct th_chart chart);
