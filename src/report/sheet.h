/* Headings, tables and footnotes, as aligned text or as Markdown. Whatever is put on a sheet stays
 * text: it cannot steer a terminal or become markup. */
#pragma once

#include "base/common.h"

#include <jansson.h>
#include <stdio.h>

struct th_sheet {
    FILE *stream;
    bool is_markdown, has_colour;
    bool has_blocks;           /* plots may use block characters, and need not be ASCII */
    bool has_translation_mark; /* which then needs explaining */
    json_t *footnotes;         /* text to number, of those not yet printed */
    size_t footnotes_printed;
};

/* Whether `stream` is a terminal whose user has not turned colour off. */
bool th_wants_colour(FILE *stream);

void th_sheet_heading(struct th_sheet *sheet, const char *text);

/* Wrapped to fit a terminal, behind a label such as "warning: ", which may be "". */
void th_sheet_paragraph(struct th_sheet *sheet, const char *label, const char *text);

/* The footnote's number. The same text gets the same number. */
size_t th_sheet_footnote(struct th_sheet *sheet, const char *text);
void th_sheet_print_footnotes(struct th_sheet *sheet);

enum th_align { ALIGN_LEFT, ALIGN_RIGHT };
enum { MAX_COLUMNS = 16 };

/* Start it at zero, add the columns, and then the cells, row by row. */
struct th_sheet_table {
    size_t column_count;
    enum th_align aligns[MAX_COLUMNS];
    json_t *headings, *subheadings, *cells;
    bool ends_with_total;
};

void th_table_column(struct th_sheet_table *table, enum th_align align, const char *heading,
                     const char *subheading);
PRINTF(2) void th_table_cell(struct th_sheet_table *table, const char *format, ...);

/* Adds a row that names the rows below it. It runs across the columns, and widens none. */
void th_table_title(struct th_sheet_table *table, const char *text);

/* Whether its rows fit a terminal. Markdown always fits. */
bool th_table_fits(const struct th_sheet_table *table, const struct th_sheet *sheet);

void th_table_discard(struct th_sheet_table *table);

/* Prints the table, if it has any rows, and frees it. */
void th_table_print(struct th_sheet_table *table, struct th_sheet *sheet);
