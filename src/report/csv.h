/* A result as CSV, with one figure on each line. */
#pragma once

#include "report/profile/view.h"

#include <jansson.h>

int th_csv_print(json_t *result, const struct th_profile_options *view, FILE *stream);
