/* Reading a result file. */
#pragma once

#include <jansson.h>

enum { RESULT_LIMIT_MIB = 512, RESULT_LIMIT_DEPTH = 64 };

/* "-" is standard input. On success the caller owns *result, whose known parts have the right
 * types. */
int th_result_read(const char *path, json_t **result);
