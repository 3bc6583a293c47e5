/* Putting statistics and comparisons of runs into a table. */
#pragma once

#include "report/numbers.h"
#include "report/sheet.h"

/* Of a figure that is a median: its runs' median deviation, and their least or greatest value. */
void th_run_spread_cell(struct th_sheet_table *table, const json_t *figure,
                        const json_t *statistics);
void th_extreme_cell(struct th_sheet_table *table, const json_t *figure, const json_t *extreme);

/* Columns for those three; and the cells, which are blank if `statistics` is NULL. */
void th_range_columns(struct th_sheet_table *table);
void th_range_cells(struct th_sheet_table *table, const json_t *figure, const json_t *statistics);

/* Columns for a ratio, its interval, the confidence and the verdict; and the cells for them. */
void th_comparison_columns(struct th_sheet_table *table);
void th_comparison_cells(struct th_sheet_table *table, const json_t *comparison);

/* As in "1.012". null is infinity. */
struct th_sheet_number th_ratio_text(const json_t *ratio);

/* A name in at most 44 bytes, with "..." for its middle if need be. */
struct th_sheet_number th_brief_name(const char *name);
