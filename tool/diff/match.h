/* Which subject of the new result stands for which of the old. */
#pragma once

#include <jansson.h>

/* A list of objects with "old", "new" or both, which the caller owns. Each subject is in one. */
json_t *th_subjects_match(const json_t *old, const json_t *new);
