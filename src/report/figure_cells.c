#include "report/figure_cells.h"

#include "report/numbers.h"
#include "result/document.h"

/* Rounded down, so that a scaled count never claims 100%. */
static int percent_of(const json_t *coverage) {
    return (int)MIN(100 * json_number_value(coverage), 99);
}

static bool is_scaled(const json_t *coverage) {
    return json_is_number(coverage) && json_number_value(coverage) < 1;
}

const char *th_translation_mark(const json_t *figure, struct th_sheet *sheet) {
    bool is_marked = th_json_is_under_translation(figure);
    sheet->has_translation_mark |= is_marked;
    return is_marked ? "*" : "";
}

static struct th_sheet_label label_of(const json_t *figure, const json_t *coverage,
                                      struct th_sheet *sheet) {
    const char *note = th_json_get_text(figure, "reason");
    note = *note ? note : th_json_get_text(figure, "note");
    char scaling[32] = "", mark[32] = "";
    if (is_scaled(coverage))
        snprintf(scaling, sizeof scaling, ", scaled from %d%%", percent_of(coverage));
    if (*note)
        snprintf(mark, sizeof mark, " [%zu]", th_sheet_footnote(sheet, note));
    struct th_sheet_label label;
    snprintf(label.text, sizeof label.text, "%.32s%s%s%s", th_json_get_text(figure, "source"),
             th_translation_mark(figure, sheet), scaling, mark);
    return label;
}

struct th_sheet_label th_source_label(const json_t *figure, struct th_sheet *sheet) {
    return label_of(figure, json_object_get(figure, "coverage"), sheet);
}

void th_figure_column(struct th_sheet_table *table, const char *name, const json_t *figure,
                      struct th_sheet *sheet) {
    th_table_column(table, ALIGN_RIGHT, name, label_of(figure, NULL, sheet).text);
}

void th_value_cell(struct th_sheet_table *table, const json_t *value, const char *unit,
                   const json_t *coverage) {
    if (json_is_number(value) && is_scaled(coverage))
        th_table_cell(table, "(from %d%%) %s", percent_of(coverage),
                      th_sheet_number(value, unit).text);
    else
        th_table_cell(table, "%s", th_sheet_number(value, unit).text);
}

void th_optional_cell(struct th_sheet_table *table, const json_t *value, const char *unit) {
    th_table_cell(table, "%s", value ? th_sheet_number(value, unit).text : "");
}

void th_partial_counts_print(json_t *counts, struct th_sheet *sheet) {
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "partial count", "");
    th_table_column(&table, ALIGN_RIGHT, "value", "");
    th_table_column(&table, ALIGN_LEFT, "covers", "");
    const char *name;
    json_t *figure;
    json_object_foreach (counts, name, figure) {
        if (!json_object_get(figure, "partial"))
            continue;
        th_table_cell(&table, "partial %s", name);
        th_value_cell(&table, json_object_get(figure, "partial"), th_json_get_text(figure, "unit"),
                      NULL);
        th_table_cell(&table, "only what was translated [%zu]",
                      th_sheet_footnote(sheet, th_json_get_text(figure, "reason")));
    }
    th_table_print(&table, sheet);
}
