/* The types of a result's fields. */
#pragma once

#include <jansson.h>

/* Fails, naming the field, if one that we know is missing or of the wrong type. Others may be
 * anything, since later versions add fields. */
int th_result_check_shape(json_t *result);
