/* The fields on which all ranks agree. */
#pragma once

#include <jansson.h>

/* Those of the keys, which end with NULL, that the object has. The values are shared. */
json_t *th_pick_fields(const json_t *object, const char *const *keys);

/* Starts *common, if it is NULL, with those fields. Else drops any that the object differs in. */
void th_keep_common(json_t **common, const json_t *object, const char *const *keys);
