/* The cells and words that show a result's peak, and its rows' rooflines. */
#pragma once

#include "report/sheet.h"

/* Whether it is one of the metrics that the cells below show. */
bool th_is_peak_metric(const char *name);

/* `sample` is a row with a percent of peak, to stand for the rest. */
void th_roofline_columns(struct th_sheet_table *table, const json_t *sample, bool with_verdict,
                         struct th_sheet *sheet);
void th_roofline_cells(struct th_sheet_table *table, const json_t *row, const json_t *sample,
                       bool with_verdict, struct th_sheet *sheet);

/* Says what the peak is and where it came from, or why there is none. `peak` may be NULL. */
void th_peak_describe(json_t *peak, bool with_verdict, struct th_sheet *sheet);
