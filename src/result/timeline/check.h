/* What a timeline must hold to, beyond the types of its fields. */
#pragma once

#include <jansson.h>

/* `timeline` may be NULL. Afterwards its indexes are in range, its calls are in order and nest, and
 * no sum of its times overflows. */
int th_timeline_check(const json_t *timeline);
