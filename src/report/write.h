/* Writing a result in any format. The bytes do not depend on the locale.
 * Each call fails, and writes nothing, if memory ran out while the result was made (shortage.h). */
#pragma once

#include "report/profile/view.h"

#include <jansson.h>
#include <tallyho.h>

/* In one piece, so that it does not interleave with the measured program's output. */
int th_result_write(json_t *result, FILE *stream, tallyho_format format);

/* The same as a table, with a view of the result's profile or NULL. If the function to annotate is
 * not there, this prints the view without it, and then fails with the names to choose from. It also
 * fails after printing if descriptors ran out. */
int th_result_show(json_t *result, FILE *stream, const struct th_profile_options *view);

/* The file appears whole or not at all. */
int th_result_save(json_t *result, const char *path, tallyho_format format);

/* The same for several results, one after another, which suits only the formats for people. */
int th_results_save(const json_t *results, const char *path, tallyho_format format,
                    const struct th_profile_options *view);
