#include "report/series.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/uncounted.h"
#include "report/cell_text.h"
#include "report/report.h"
#include "result/result.h"
#include "result/series.h"

#include <unistd.h>

/* So many samples, of so many figures, say more than their plots and are no longer. */
enum { FEW_SAMPLES = 8, FEW_FIGURES = 6 };

static struct th_number item_of(struct th_numbers numbers, size_t index) {
    return index < numbers.count ? numbers.at[index] : NO_NUMBER;
}

static const char *name_of(const struct th_series *series, const char *otherwise) {
    return series->name && *series->name ? series->name : otherwise;
}

/* ---- Samples ---- */

static void put_sample(struct th_table *table, struct th_series_columns columns, size_t index) {
    FOR_EACH (column, columns) {
        struct th_figure figure = th_figure_in(column, item_of(column->values, index));
        figure.coverage = item_of(column->coverages, index);
        struct th_cell cell = th_figure_cell(&figure);
        if (table->view->medium == IN_CSV) /* which has each coverage, even a whole one */
            cell.is_scaled = th_is_known(figure.coverage);
        th_put(table, COLUMN(column->name, EVERYWHERE), cell);
    }
}

static void view_samples(struct th_view *view, const struct th_series *series,
                         enum th_media shown) {
    static const struct th_figure clock = {.unit = "ns", .source = ORIGIN_CLOCK};
    struct th_table *table = th_view_table(view, shown, series->name);
    if (th_whole_of(series->dropped) > 0 &&
        th_table_row(table, ROW(IN_CSV, .csv_section = "series", .csv_name = series->name)))
        th_put(table, COLUMN("dropped", IN_CSV), th_amount_cell(series->dropped, NULL));
    for (size_t i = 0; i < series->time_ns.count && th_shortage() != ENOMEM; i++) {
        if (!th_table_row(table, ROW(shown, .csv_section = "series", .csv_name = series->name,
                                     .csv_sample = th_whole(i))))
            return;
        th_put(table, COLUMN(name_of(series, "sample"), FOR_PEOPLE, .csv_event = "sample number"),
               th_amount_cell(th_whole(i), NULL));
        th_put(table, COLUMN("at", EVERYWHERE), th_cell_like(&clock, series->time_ns.at[i]));
        put_sample(table, series->counts, i);
        put_sample(table, series->metrics, i);
    }
}

/* ---- Plots ---- */

/* A column with no coverage of its own has the lowest of its samples'. */
static void add_plot(struct th_table *table, const struct th_series *series,
                     const struct th_series_column *column) {
    struct th_number least = NULL_NUMBER, most = NULL_NUMBER, coverage = NO_NUMBER;
    uint64_t missing = 0;
    for (size_t i = 0; i < column->values.count; i++) {
        struct th_number value = column->values.at[i], own = item_of(column->coverages, i);
        if (!th_is_known(value)) {
            missing++;
            continue;
        }
        if (!th_is_known(least) || th_exact_of(value) < th_exact_of(least))
            least = value;
        if (!th_is_known(most) || th_exact_of(value) > th_exact_of(most))
            most = value;
        if (!th_is_known(coverage) || th_exact_of(own) < th_exact_of(coverage))
            coverage = own;
    }
    struct th_figure figure = th_figure_in(column, most);
    figure.coverage = th_is_known(column->coverage) ? column->coverage : coverage;
    const char *samples =
        th_format(&table->view->arena, "%s samples", th_whole_text(series->time_ns.count).text);
    th_table_row(table, ROW(FOR_PEOPLE));
    th_put(table, COLUMN(name_of(series, "series"), FOR_PEOPLE, .csv_event = "event"),
           th_text_cell(column->name));
    th_put(table, COLUMN("min", FOR_PEOPLE), th_amount_cell(least, column->unit));
    th_put(table, COLUMN(samples, IN_TEXT), th_course_cell(&column->values));
    th_put(table, COLUMN("max", FOR_PEOPLE), th_amount_cell(most, column->unit));
    th_put(table, COLUMN(table->view->medium == IN_PAGE ? "missing" : "missing (?)", FOR_PEOPLE),
           th_amount_cell(missing ? th_whole(missing) : NO_NUMBER, NULL));
    th_put(table, COLUMN("source", FOR_PEOPLE), th_source_cell(&figure));
}

void th_view_plots(struct th_view *view, const struct th_series *series, enum th_media shown) {
    struct th_table *table = th_view_table(view, shown, name_of(series, "Series"));
    if (!table)
        return;
    FOR_EACH (column, series->counts)
        add_plot(table, series, column);
    FOR_EACH (column, series->metrics)
        add_plot(table, series, column);
}

/* ---- The whole ---- */

static void view_series(struct th_view *view, const struct th_series *series) {
    size_t count = series->time_ns.count;
    bool are_few = count < 2 || (count <= FEW_SAMPLES &&
                                 series->counts.count + series->metrics.count <= FEW_FIGURES);
    th_view_mark(view, IN_PAGE, BLOCK_HEADING, series->name);
    view_samples(view, series, IN_VERBOSE | IN_CSV | (are_few ? IN_BRIEF : 0));
    if (count > 0) {
        th_view_chart(view, CHART_SERIES, series);
        th_view_plots(view, series, count < 2 ? IN_PAGE : are_few ? IN_DETAIL : FOR_PEOPLE);
    }
    if (count == 0)
        th_view_note(view, FOR_PEOPLE, "warning", "the series \"%s\" has no samples", series->name);
    else if (th_whole_of(series->dropped) > 0)
        th_view_note(view, FOR_PEOPLE, "warning",
                     "the series \"%s\" was full, and dropped %s later samples", series->name,
                     th_amount_text(series->dropped, NULL).text);
}

void th_view_all_series(struct th_view *view, const struct th_result *result) {
    if (result->series.count > 0)
        th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Series");
    FOR_EACH (series, result->series)
        view_series(view, series);
}

/* ---- The public calls ---- */

static int open_result(struct th_result *result, const tallyho_series *series) {
    if (!series)
        return FAIL(EINVAL, "the series is NULL");
    th_shortage_forget();
    th_result_open_for(result, getpid());
    th_result_add_series(result, series->name, &series->samples, series->dropped);
    return 0;
}

UNCOUNTED int tallyho_series_write(const tallyho_series *series, FILE *stream,
                                   tallyho_format format) {
    struct th_result result = {0};
    int status = open_result(&result, series) ?: th_result_write(&result, stream, format);
    th_result_close(&result);
    return status;
}

UNCOUNTED int tallyho_series_save(const tallyho_series *series, const char *path) {
    struct th_result result = {0};
    int status = open_result(&result, series) ?: th_result_save(&result, path, TALLYHO_FORMAT_JSON);
    th_result_close(&result);
    return status;
}
