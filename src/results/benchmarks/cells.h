/* Putting comparisons of runs into a table. */
#pragma once

#include "results/numbers.h"
#include "results/sheet.h"

/* Columns for a ratio, its interval, the confidence and the verdict; and the cells for them. */
void th_comparison_columns(struct th_table *table);
void th_comparison_cells(struct th_table *table, const json_t *comparison);

/* As in "1.012". null is infinity. */
struct th_number_text th_ratio_text(const json_t *ratio);

/* A name in at most 44 bytes, with "..." for its middle if need be. */
struct th_number_text th_brief_name(const char *name);
