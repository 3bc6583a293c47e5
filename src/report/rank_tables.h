/* What a result says of its job: a rank's number, or how the figures vary over merged ranks. */
#pragma once

#include "report/sheet.h"

/* The columns of a spread, and its cells, which are dashes if it is NULL. */
void th_spread_columns(struct th_sheet_table *table, const char *subheading);
void th_spread_cells(struct th_sheet_table *table, const json_t *spread, const char *unit);
