/* Putting samples, and the places that they are in, into a table. */
#pragma once

#include "report/sheet.h"
#include "result/profile/data.h"

/* Columns for a share and a number of samples, and the same for the plain ones beside them. */
void th_sample_columns(struct th_sheet_table *table, bool has_plain);

/* Fills those columns, with shares of `total`. Without samples they are blank. */
void th_sample_cells(struct th_sheet_table *table, bool has_plain, struct th_tracks samples,
                     struct th_tracks total);

void th_samples_share_cell(struct th_sheet_table *table, uint64_t part, uint64_t total);

/* As in "solver.c:12"; blank for NULL or a line without a file. */
void th_line_cell(struct th_sheet_table *table, const struct th_profile_data *data,
                  const struct th_line_row *line);

/* Blank cells up to the last column of the row. */
void th_skip_to_last_cell(struct th_sheet_table *table);
