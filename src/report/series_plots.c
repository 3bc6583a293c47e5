#include "report/series_plots.h"

#include "report/figure_cells.h"
#include "report/numbers.h"
#include "report/plots.h"
#include "result/document.h"

enum { NARROWEST_PLOT = 16, PLOT_STEP = 8 };

static bool lacks_a_value(json_t *columns) {
    const char *name;
    json_t *column;
    json_object_foreach (columns, name, column) {
        const json_t *values = json_object_get(column, "values");
        for (size_t i = 0; i < json_array_size(values); i++)
            if (!json_is_number(json_array_get(values, i)))
                return true;
    }
    return false;
}

/* The source has no footnote here, since the table of samples has it. */
static void add_row(struct th_sheet_table *table, const char *name, const json_t *column,
                    size_t width, bool shows_missing, struct th_sheet *sheet) {
    const json_t *values = json_object_get(column, "values");
    const char *unit = th_json_get_text(column, "unit");
    struct th_extent extent = th_extent_of(values);
    th_table_cell(table, "%s", name);
    th_value_cell(table, extent.least, unit, NULL);
    th_sheet_course(table, values, &extent, width, sheet);
    th_value_cell(table, extent.most, unit, NULL);
    if (shows_missing)
        th_table_cell(table, "%s", extent.missing ? th_sheet_whole(extent.missing).text : "");
    th_table_cell(table, "%.32s%s%s", th_json_get_text(column, "source"),
                  th_translation_mark(column, sheet),
                  json_object_get(column, "coverages") ? ", scaled" : "");
}

static struct th_sheet_table plots_table(const json_t *series, json_t *columns, size_t width,
                                         struct th_sheet *sheet) {
    const char *name = th_json_get_text(series, "name");
    char samples[sizeof(struct th_sheet_number) + sizeof " samples"];
    snprintf(samples, sizeof samples, "%s samples",
             th_sheet_whole(json_array_size(json_object_get(series, "time_ns"))).text);
    bool shows_missing = lacks_a_value(columns);
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, *name ? name : "series", "");
    th_table_column(&table, ALIGN_RIGHT, "min", "");
    th_table_column(&table, ALIGN_LEFT, samples, "");
    th_table_column(&table, ALIGN_RIGHT, "max", "");
    if (shows_missing)
        th_table_column(&table, ALIGN_RIGHT, "missing (?)", "");
    th_table_column(&table, ALIGN_LEFT, "source", "");
    json_t *column;
    json_object_foreach (columns, name, column)
        add_row(&table, name, column, width, shows_missing, sheet);
    return table;
}

void th_series_plots_print(const json_t *series, struct th_sheet *sheet) {
    if (json_array_size(json_object_get(series, "time_ns")) < 2)
        return;
    json_auto_t *columns = json_object();
    json_object_update(columns, json_object_get(series, "counts"));
    json_object_update(columns, json_object_get(series, "metrics"));
    for (size_t width = WIDEST_PLOT;; width -= PLOT_STEP) {
        struct th_sheet_table table = plots_table(series, columns, width, sheet);
        if (width <= NARROWEST_PLOT || th_table_fits(&table, sheet)) {
            th_table_print(&table, sheet);
            return;
        }
        th_table_discard(&table);
    }
}
