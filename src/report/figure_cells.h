/* Putting a figure, and where it came from, into a table. */
#pragma once

#include "report/sheet.h"

/* A wide table is printed in parts of this many columns of figures. */
enum { FIGURES_ACROSS = 6 };

struct th_sheet_label {
    char text[96];
};

/* "*" for a figure that translation has changed, and else "". */
const char *th_translation_mark(const json_t *figure, struct th_sheet *sheet);

/* The figure's source, with its coverage and the number of its footnote. */
struct th_sheet_label th_source_label(const json_t *figure, struct th_sheet *sheet);

/* Adds a column for figures like this one, with their source under the name. */
void th_figure_column(struct th_sheet_table *table, const char *name, const json_t *figure,
                      struct th_sheet *sheet);

/* Adds a value, marked when it was scaled up from part of the time. `coverage` may be NULL. */
void th_value_cell(struct th_sheet_table *table, const json_t *value, const char *unit,
                   const json_t *coverage);

/* Adds a value, or a blank if it is NULL. */
void th_optional_cell(struct th_sheet_table *table, const json_t *value, const char *unit);

/* A table of its own, so that nobody takes them for whole. Nothing if no count has a partial one.
 */
void th_partial_counts_print(json_t *counts, struct th_sheet *sheet);
