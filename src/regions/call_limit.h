/* How many calls each thread logs for the timeline. */
#pragma once

#include "base/common.h"

/* The most is also that for all of a result's threads together. It keeps the result, the memory to
 * read it and the exported trace to a few hundred MB. */
enum { USUAL_CALL_LIMIT = 100000, MOST_LOGGED_CALLS = 2000000 };

/* Reads "5000", "100,000", "100k", "1.5M", "on" or "off". `what` names the setting in the error. */
int th_call_limit_parse(const char *what, const char *text, uint32_t *limit);
