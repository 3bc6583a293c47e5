/* The view of a whole result, and writing it in any format. The bytes do not depend on the locale.
 * Each call fails, and writes nothing, if memory ran out while the result was made (shortage.h).
 * `options` may be NULL, for the defaults, unless a profile is to be shown. */
#pragma once

#include "report/options.h"
#include "report/view.h"
#include "result/result.h"

#include <tallyho.h>

/* The brief or the verbose medium. TALLYHO_VERBOSE asks for the second too. */
enum th_media th_text_medium(const struct th_report_options *options);

/* Adds all that the result has to the view. It needs the C locale. */
int th_view_result(struct th_view *view, const struct th_result *result,
                   const struct th_report_options *options);

/* Draws views one after another, in any format but JSON. To the file `path`, which appears whole or
 * not at all; or to `stream`, if that is not NULL, in one piece, so that it does not interleave
 * with the measured program's output. */
int th_views_write(const struct th_view *views, size_t count, tallyho_format format,
                   const char *path, FILE *stream);

int th_result_write(struct th_result *result, FILE *stream, tallyho_format format);

/* The same as a table. If the function to annotate is not there, this prints the rest, and then
 * fails with the names to choose from. It also fails after printing if descriptors ran out. */
int th_result_show(struct th_result *result, FILE *stream, const struct th_report_options *options);

int th_result_save(struct th_result *result, const char *path, tallyho_format format);

/* The same for several results, one after another, which suits only the formats for people. */
int th_results_save(struct th_result *results, size_t count, const char *path,
                    tallyho_format format, const struct th_report_options *options);
