/* The data of a result of `why` for its stacked bars. */
#pragma once

#include "script.h"

/* Adds to the chart's object, which is open. The result must have a profile. */
void causes_put(struct script *script, const struct th_result *result);
