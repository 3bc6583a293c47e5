/* Views of benchmarks, and the columns of a comparison of runs, which `diff` shares. */
#pragma once

#include "report/cell_text.h"

/* The benchmarks, their runs and their conditions. One that is minimal is completed first. */
void th_view_benchmarks(struct th_view *view, const struct th_result *result);

/* What ends the text for several benchmarks: which is fastest, and by how much. */
void th_view_fastest(struct th_view *view, const struct th_result *result);

/* Adds a ratio and its verdict to the latest row, and in detail its interval and confidence.
 * `comparison` may be NULL, and so may the columns' `group`. */
void th_put_comparison(struct th_table *table, const struct th_comparison *comparison,
                       const char *group);

/* Slower and more are worse, and faster and fewer are better. */
enum th_tone th_verdict_tone(const char *verdict);
struct th_cell th_verdict_cell(const struct th_view *view, const char *verdict);

/* As in "1.012". Null is "inf". */
struct th_label th_ratio_label(struct th_number ratio);

/* Those that were in force, as in "cpus=2 3, cold". NULL gives "". */
const char *th_conditions_text(struct th_arena *arena, const struct th_conditions *conditions);
