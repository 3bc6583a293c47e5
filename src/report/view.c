#include "report/view.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"

#include <assert.h>
#include <string.h>

/* ---- Cells ---- */

struct th_cell th_numeric_text_cell(const char *text, struct th_number value) {
    return (struct th_cell){value, text ? CELL_TEXT : CELL_EMPTY, .text = text};
}

struct th_cell th_text_cell(const char *text) {
    return th_numeric_text_cell(text, NO_NUMBER);
}

struct th_cell th_amount_cell(struct th_number amount, const char *unit) {
    return (struct th_cell){amount, th_is_present(amount) ? CELL_AMOUNT : CELL_EMPTY, .unit = unit};
}

struct th_cell th_share_cell(struct th_number share) {
    return (struct th_cell){share, .kind = th_is_present(share) ? CELL_SHARE : CELL_EMPTY};
}

struct th_cell th_histogram_cell(const struct th_wholes *bins) {
    return (struct th_cell){.kind = bins && bins->count ? CELL_HISTOGRAM : CELL_EMPTY,
                            .bins = bins};
}

struct th_cell th_course_cell(const struct th_numbers *values) {
    return (struct th_cell){.kind = values && values->count ? CELL_COURSE : CELL_EMPTY,
                            .course = values};
}

struct th_cell th_cell_like(const struct th_figure *figure, struct th_number amount) {
    if (!figure)
        return th_amount_cell(amount, NULL);
    struct th_cell cell = th_amount_cell(amount, figure->unit);
    cell.source = (uint8_t)figure->source;
    cell.under_translation = figure->under_translation;
    cell.coverage = th_real_of(figure->coverage);
    cell.is_scaled = th_is_known(figure->coverage) && cell.coverage < 1;
    return cell;
}

struct th_cell th_with_note(struct th_cell cell, const char *note) {
    cell.note = note;
    return cell;
}

struct th_cell th_figure_cell(const struct th_figure *figure) {
    return figure
               ? th_with_note(th_cell_like(figure, figure->value), figure->reason ?: figure->note)
               : (struct th_cell){0};
}

struct th_cell th_source_cell(const struct th_figure *figure) {
    struct th_cell cell = th_figure_cell(figure);
    cell.kind = figure ? CELL_SOURCE : CELL_EMPTY;
    return cell;
}

/* ---- Tables ---- */

/* An empty text becomes NULL. Equal texts become the same pointer. */
static const char *kept(struct th_view *view, const char *text) {
    return text && *text ? th_visible(&view->arena, text) : NULL;
}

bool th_table_row(struct th_table *table, const struct th_row *row) {
    if (!table)
        return false;
    struct th_view *view = table->view;
    struct th_row *added =
        th_view_shows(view, row->shown) ? TH_ADD(&view->arena, table->rows) : NULL;
    table->next_column = 0;
    if (!(table->is_row_shown = added))
        return false;
    *added = *row;
    added->first_cell = table->cells.count;
    bool is_csv = view->medium == IN_CSV;
    added->csv_section = is_csv ? kept(view, row->csv_section) : NULL;
    added->csv_name = is_csv ? kept(view, row->csv_name) : NULL;
    added->csv_event = is_csv ? kept(view, row->csv_event) : NULL;
    return true;
}

void th_table_remark(struct th_table *table, const char *text) {
    if (table && table->is_row_shown)
        table->rows.at[table->rows.count - 1].remark = kept(table->view, text);
}

static bool is_same_column(const struct th_column *a, const struct th_column *b) {
    return th_same_text(a->heading, b->heading) && th_same_text(a->subheading, b->subheading) &&
           th_same_text(a->group, b->group) && th_same_text(a->csv_event, b->csv_event) &&
           th_same_text(a->csv_suffix, b->csv_suffix);
}

static struct th_column *find_column(const struct th_table *table, const struct th_column *wanted) {
    for (size_t i = 0; i < table->columns.count; i++) {
        struct th_column *column =
            &table->columns.at[(table->next_column + i) % table->columns.count];
        if (is_same_column(column, wanted))
            return column;
    }
    return NULL;
}

/* Finds it by its visible texts, or else adds it. */
static struct th_column *enter_column(struct th_table *table, struct th_column wanted) {
    struct th_view *view = table->view;
    const char **texts[] = {&wanted.heading, &wanted.subheading, &wanted.group, &wanted.csv_event,
                            &wanted.csv_suffix};
    for (size_t i = 0; i < LENGTH(texts); i++)
        *texts[i] = kept(view, *texts[i]);
    struct th_column *column = find_column(table, &wanted);
    if (column)
        return column;
    if (table->columns.count == MAX_TABLE_COLUMNS)
        view->status = -E2BIG;
    if (view->status < 0 || !TH_ADD(&view->arena, table->columns))
        return NULL;
    wanted.id = (uint16_t)(table->columns.count - 1);
    assert(table->next_column <= wanted.id);
    column = &table->columns.at[table->next_column];
    memmove(column + 1, column, (wanted.id - table->next_column) * sizeof *column);
    *column = wanted;
    return column;
}

void th_put(struct th_table *table, const struct th_column *column, struct th_cell cell) {
    if (!table || !table->is_row_shown || table->view->status < 0 ||
        !th_view_shows(table->view, column->shown))
        return;
    /* An empty cell makes no column, but keeps the place for those that follow it. */
    column = find_column(table, column)
                 ?: cell.kind == CELL_EMPTY ? NULL
                                            : enter_column(table, *column);
    if (column)
        table->next_column = (size_t)(column - table->columns.at) + 1;
    if (!column || cell.kind == CELL_EMPTY)
        return;
    cell.column = column->id;
    cell.note = table->view->omits_footnotes ? NULL : kept(table->view, cell.note);
    if (cell.kind != CELL_HISTOGRAM && cell.kind != CELL_COURSE)
        cell.text = kept(table->view, cell.text);
    TH_APPEND(&table->view->arena, table->cells, cell);
}

void th_table_cells(const struct th_table *table, size_t row, const struct th_cell **by_id) {
    assert(row < table->rows.count);
    size_t end =
        row + 1 < table->rows.count ? table->rows.at[row + 1].first_cell : table->cells.count;
    for (size_t id = 0; id < table->columns.count; id++)
        by_id[id] = NULL;
    for (size_t i = table->rows.at[row].first_cell; i < end; i++)
        by_id[table->cells.at[i].column] = &table->cells.at[i];
}

/* ---- Views ---- */

int th_view_check(const struct th_view *view) {
    if (th_shortage() == ENOMEM)
        return th_shortage_check();
    return view->status < 0 ? FAIL(E2BIG, "a table would have more than the limit of %d columns",
                                   MAX_TABLE_COLUMNS)
                            : 0;
}

void th_view_close(struct th_view *view) {
    th_arena_free(&view->arena);
    *view = (struct th_view){.medium = view->medium};
}

void th_view_mark(struct th_view *view, enum th_media shown, enum th_block_kind kind,
                  const char *text) {
    assert(kind != BLOCK_NOTE && kind != BLOCK_TABLE && kind != BLOCK_CHART);
    if (th_view_shows(view, shown))
        TH_APPEND(&view->arena, view->blocks, {kind, .text = kept(view, text) ?: ""});
}

void th_view_note(struct th_view *view, enum th_media shown, const char *label, const char *format,
                  ...) {
    if (!th_view_shows(view, shown))
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *text = kept(view, th_vformat(&view->arena, format, arguments));
    va_end(arguments);
    TH_APPEND(&view->arena, view->blocks, {BLOCK_NOTE, kept(view, label), .text = text ?: ""});
}

struct th_table *th_view_table(struct th_view *view, enum th_media shown, const char *name) {
    struct th_table *table = NULL;
    if (th_view_shows(view, shown) && TH_NEW(&view->arena, table)) {
        *table = (struct th_table){view, .name = kept(view, name)};
        TH_APPEND(&view->arena, view->blocks, {BLOCK_TABLE, .table = table});
    }
    return table;
}

struct th_table *th_with_form(struct th_table *table, enum th_form form) {
    if (table)
        table->form = form;
    return table;
}

void th_view_chart(struct th_view *view, enum th_chart_kind kind, const void *subject) {
    if (th_view_shows(view, IN_PAGE))
        TH_APPEND(&view->arena, view->blocks, {BLOCK_CHART, .chart = {kind, subject}});
}
