/* A result as CSV, with one figure on each line. */
#pragma once

#include <jansson.h>

void th_csv_print(json_t *result, FILE *stream);
