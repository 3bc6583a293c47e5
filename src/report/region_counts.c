#include "report/region_counts.h"

#include "report/figure_cells.h"
#include "report/numbers.h"
#include "report/peak_tables.h"
#include "report/rank_tables.h"
#include "result/document.h"

#include <string.h>

/* A region's counts and metrics share a table. */
static const json_t *shown_figure(const json_t *region, const char *section, const char *name) {
    const json_t *figure = th_json_get_in(region, section, name);
    return figure || strcmp(section, "counts") != 0 ? figure
                                                    : th_json_get_in(region, "metrics", name);
}

/* A figure whose source is not its column's says so itself. */
static void add_figure(struct th_sheet_table *table, const json_t *figure, const json_t *column,
                       struct th_sheet *sheet) {
    const json_t *value = json_object_get(figure, "value");
    const char *unit = th_json_get_text(figure, "unit");
    if (!figure)
        th_table_cell(table, "%s", "");
    else if (json_equal(json_object_get(figure, "source"), json_object_get(column, "source")))
        th_value_cell(table, value, unit, json_object_get(figure, "coverage"));
    else if (json_object_get(figure, "reason"))
        th_table_cell(table, "[%zu] -",
                      th_sheet_footnote(sheet, th_json_get_text(figure, "reason")));
    else
        th_table_cell(table, "(%s) %s", th_source_label(figure, sheet).text,
                      th_sheet_number(value, unit).text);
}

/* Prints the columns from `at` on, as many as fit. Returns the next one, or NULL. */
static void *print_counts_part(const struct th_region_rows *rows, const char *section,
                               json_t *columns, void *at) {
    struct th_sheet_table table = {.ends_with_total = rows->total};
    th_table_column(&table, ALIGN_LEFT, "region",
                    strcmp(section, "counts") == 0 ? "inclusive" : section);
    void *shown[FIGURES_ACROSS];
    size_t across = 0;
    for (; at && across < FIGURES_ACROSS; at = json_object_iter_next(columns, at)) {
        shown[across++] = at;
        th_figure_column(&table, json_object_iter_key(at), json_object_iter_value(at), rows->sheet);
    }
    for (size_t row = 0; row < rows->count; row++) {
        th_region_name_cell(&table, rows, row);
        for (size_t i = 0; i < across; i++)
            add_figure(
                &table,
                shown_figure(rows->each[row].region, section, json_object_iter_key(shown[i])),
                json_object_iter_value(shown[i]), rows->sheet);
    }
    th_table_print(&table, rows->sheet);
    return at;
}

/* Adds a figure of each name in the section to `columns`, to stand for the rest. It is one with a
 * value, if any has one. */
static void find_columns(const struct th_region_rows *rows, const char *section, json_t *columns) {
    const char *name;
    json_t *column;
    for (size_t i = 0; i < rows->count; i++) {
        json_t *figures = json_object_get(rows->each[i].region, section);
        json_object_update_missing(columns, figures);
        json_object_foreach (figures, name, column)
            if (json_is_number(json_object_get(column, "value")) &&
                json_is_null(th_json_get_in(columns, name, "value")))
                json_object_set(columns, name, column);
    }
    json_object_del(columns, "wall-time");
    void *next;
    json_object_foreach_safe (columns, next, name, column)
        if (th_is_peak_metric(name))
            json_object_del(columns, name);
}

static void print_counts(const struct th_region_rows *rows, const char *section, json_t *columns) {
    bool has_news = json_object_size(columns) > (json_object_get(columns, "ticks") ? 1 : 0);
    for (void *at = json_object_iter(columns); at && has_news;)
        at = print_counts_part(rows, section, columns, at);
}

/* Exclusive counts earn a table where they were measured and differ from the inclusive ones. */
static void drop_dull_columns(const struct th_region_rows *rows, json_t *columns) {
    const char *name;
    json_t *column;
    void *next;
    json_object_foreach_safe (columns, next, name, column) {
        bool differs = false;
        for (size_t i = 0; i < rows->count; i++)
            differs |= !json_equal(th_json_get_in(rows->each[i].region, "counts", name),
                                   th_json_get_in(rows->each[i].region, "exclusive", name)) &&
                       th_json_get_in(rows->each[i].region, "exclusive", name);
        if (!differs || strcmp(th_json_get_text(column, "source"), "declared") == 0)
            json_object_del(columns, name);
    }
}

/* One event over the merged ranks. A row whose source is not the column's says so itself. */
static void print_spreads(const struct th_region_rows *rows, const char *section,
                          const char *event) {
    const json_t *column = NULL;
    for (size_t i = 0; !column && i < rows->count; i++)
        if (th_json_get_in(json_object_get(rows->each[i].region, "ranks"), section, event))
            column = th_json_get_in(rows->each[i].region, section, event);
    if (!column)
        return;
    json_auto_t *title =
        json_sprintf("%s%s by rank", strcmp(section, "counts") ? "exclusive " : "", event);
    struct th_sheet_table table = {.ends_with_total = rows->total};
    th_table_column(&table, ALIGN_LEFT, "region", json_string_value(title) ?: "");
    th_spread_columns(&table, th_source_label(column, rows->sheet).text);
    th_table_column(&table, ALIGN_LEFT, "", "");
    for (size_t i = 0; i < rows->count; i++) {
        const json_t *region = rows->each[i].region,
                     *figure = th_json_get_in(region, section, event);
        if (!figure && region != rows->total)
            continue;
        struct th_sheet_label own = th_source_label(figure, rows->sheet);
        th_region_name_cell(&table, rows, i);
        th_spread_cells(&table, th_json_get_in(json_object_get(region, "ranks"), section, event),
                        th_json_get_text(figure, "unit"));
        th_table_cell(&table, "%s",
                      strcmp(own.text, th_source_label(column, rows->sheet).text) ? own.text : "");
    }
    th_table_print(&table, rows->sheet);
}

static void print_all_spreads(const struct th_region_rows *rows, json_t *events) {
    bool is_nested = false;
    for (size_t i = 0; i < rows->count; i++)
        is_nested |= !json_equal(th_json_get_in(rows->each[i].region, "counts", "wall-time"),
                                 th_json_get_in(rows->each[i].region, "exclusive", "wall-time"));
    print_spreads(rows, "counts", "wall-time");
    if (is_nested)
        print_spreads(rows, "exclusive", "wall-time");
    for (void *at = json_object_iter(events); at; at = json_object_iter_next(events, at))
        if (strcmp(json_object_iter_key(at), "ticks") != 0)
            print_spreads(rows, "counts", json_object_iter_key(at));
}

void th_region_counts_print(const struct th_region_rows *rows) {
    json_auto_t *inclusive = json_object();
    json_auto_t *exclusive = json_object();
    find_columns(rows, "counts", inclusive);
    find_columns(rows, "metrics", inclusive);
    find_columns(rows, "exclusive", exclusive);
    drop_dull_columns(rows, exclusive);
    print_counts(rows, "counts", inclusive);
    print_counts(rows, "exclusive", exclusive);
    if (rows->ranks)
        print_all_spreads(rows, inclusive);
}
