#include "report/draw.h"

#include <inttypes.h>
#include <string.h>

/* A spreadsheet would run a cell that starts like a formula, so that gets an apostrophe. */
static void put_text(const char *text, char end, FILE *stream) {
    text = text ?: "";
    char first = text[strspn(text, " ")];
    bool is_quoted = strpbrk(text, ",;\"");
    if (is_quoted)
        putc_unlocked('"', stream);
    if (first && strchr("=+-@", first))
        putc_unlocked('\'', stream);
    for (; *text; text++) {
        if (*text == '"')
            putc_unlocked('"', stream);
        putc_unlocked(*text, stream);
    }
    if (is_quoted)
        putc_unlocked('"', stream);
    putc_unlocked(end, stream);
}

static void put_number(struct th_number number, FILE *stream) {
    if (number.kind == NUMBER_WHOLE)
        fprintf(stream, "%" PRIu64, number.whole);
    else if (number.kind == NUMBER_REAL)
        fprintf(stream, "%.15g", number.real);
    putc_unlocked(',', stream);
}

static void put_line(const struct th_row *row, const struct th_column *column,
                     const struct th_cell *cell, FILE *stream) {
    fputs_unlocked(row->csv_section ?: "", stream);
    fputs_unlocked(column->csv_suffix ?: "", stream);
    putc_unlocked(',', stream);
    put_text(row->csv_name, ',', stream);
    put_number(row->csv_thread, stream);
    put_number(row->csv_sample, stream);
    put_text(row->csv_event ?: column->csv_event ?: column->heading, ',', stream);
    put_number(cell->value, stream);
    put_text(cell->kind == CELL_AMOUNT ? cell->unit : NULL, ',', stream);
    put_text(th_origin_name(cell->source), ',', stream);
    put_number(cell->is_scaled ? th_real(cell->coverage) : NO_NUMBER, stream);
    put_text(cell->under_translation ? "true" : NULL, ',', stream);
    put_text(cell->note ?: cell->kind == CELL_TEXT ? cell->text : NULL, '\n', stream);
}

static void put_table(const struct th_table *table, FILE *stream) {
    uint16_t place_of[MAX_TABLE_COLUMNS];
    FOR_EACH (column, table->columns)
        place_of[column->id] = (uint16_t)(column - table->columns.at);
    const struct th_row *row = table->rows.at, *last = row + table->rows.count - 1;
    FOR_EACH (cell, table->cells) {
        while (row < last && row[1].first_cell <= cell - table->cells.at)
            row++;
        put_line(row, &table->columns.at[place_of[cell->column]], cell, stream);
    }
}

void th_draw_csv(const struct th_view *view, FILE *stream) {
    fputs("section,name,thread,sample,event,value,unit,source,coverage,under_translation,note\n",
          stream);
    FOR_EACH (block, view->blocks) {
        if (block->kind == BLOCK_TABLE && block->table->cells.count > 0)
            put_table(block->table, stream);
        else if (block->kind == BLOCK_NOTE)
            put_line(&(struct th_row){.csv_section = block->label}, &(struct th_column){0},
                     &(struct th_cell){.note = block->text}, stream);
    }
}
