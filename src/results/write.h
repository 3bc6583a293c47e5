/* Writing a result in any format. The bytes do not depend on the locale. */
#pragma once

#include <jansson.h>
#include <tallyho.h>

/* In one piece, so that it does not interleave with the measured program's output. */
int th_result_write(json_t *result, FILE *stream, tallyho_format format);

/* The file appears whole or not at all. */
int th_result_save(json_t *result, const char *path, tallyho_format format);

/* The same for several results, one after another, which suits only the formats for people. */
int th_results_save(const json_t *results, const char *path, tallyho_format format);
