/* A result's profile in the formats of other tools. */
#pragma once

#include "result/types.h"

enum th_export { EXPORT_FOLDED, EXPORT_PPROF, EXPORT_CALLGRIND };

/* The result must have a profile. The file appears whole or not at all. */
int th_export_save(const struct th_result *result, const char *path, enum th_export format);
