#include "report/benchmarks/tables.h"

#include "base/error.h"
#include "report/benchmarks/cells.h"
#include "report/benchmarks/jvm_tables.h"
#include "report/benchmarks/names.h"
#include "report/figure_cells.h"
#include "report/plots.h"
#include "result/benchmarks/summary.h"
#include "result/document.h"

#include <string.h>

/* The columns of a table of events: the two halves, or both if they fit side by side. */
enum { MEDIANS = 1, SHAPES = 2 };

static void print_title(struct th_sheet *sheet, json_t *title) {
    th_sheet_heading(sheet, json_string_value(title) ?: "");
    json_decref(title);
}

static void add_region_title(struct th_sheet_table *table, const json_t *region) {
    const json_t *calls = json_object_get(region, "calls");
    json_auto_t *title = json_sprintf("region %s (calls: %s)", th_json_get_text(region, "name"),
                                      th_sheet_number(calls, "").text);
    th_table_title(table, json_string_value(title) ?: "");
}

static void add_shape(struct th_sheet_table *table, const json_t *figure, const json_t *statistics,
                      const struct th_sheet *sheet) {
    const json_t *histogram = json_object_get(statistics, "histogram");
    if (!histogram) {
        for (int i = 0; i < 4; i++)
            th_table_cell(table, "%s", "");
        return;
    }
    th_extreme_cell(table, figure, json_object_get(statistics, "min"));
    th_sheet_histogram(table, histogram, sheet);
    th_extreme_cell(table, figure, json_object_get(statistics, "max"));
    uint64_t outliers = th_json_get_whole(statistics, "outliers");
    th_table_cell(table, "%s", outliers ? th_sheet_whole(outliers).text : "");
}

static void add_figures(struct th_sheet_table *table, const json_t *owner, const char *key,
                        const char *indent, int halves, struct th_sheet *sheet) {
    const char *event;
    json_t *figure;
    json_object_foreach (json_object_get(owner, key), event, figure) {
        const json_t *statistics = json_object_get(json_object_get(owner, "statistics"), event);
        if (halves == SHAPES && !json_object_get(statistics, "histogram"))
            continue;
        th_table_cell(table, "%s%s", indent, event);
        if (halves & MEDIANS) {
            th_value_cell(table, json_object_get(figure, "value"), th_json_get_text(figure, "unit"),
                          NULL);
            th_run_spread_cell(table, figure, statistics);
            th_table_cell(table, "%s",
                          statistics ? th_sheet_whole(th_json_get_whole(statistics, "runs")).text
                                     : "");
        }
        if (halves & SHAPES)
            add_shape(table, figure, statistics, sheet);
        if (halves & MEDIANS)
            th_table_cell(table, "%s", th_source_label(figure, sheet).text);
    }
}

static struct th_sheet_table events_table(const json_t *benchmark, int halves,
                                          struct th_sheet *sheet) {
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "event", "");
    if (halves & MEDIANS) {
        th_table_column(&table, ALIGN_RIGHT, "median", "");
        th_table_column(&table, ALIGN_RIGHT, "spread", "");
        th_table_column(&table, ALIGN_RIGHT, "runs", "");
    }
    if (halves & SHAPES) {
        th_table_column(&table, ALIGN_RIGHT, "min", "");
        th_table_column(&table, ALIGN_LEFT, "histogram", "");
        th_table_column(&table, ALIGN_RIGHT, "max", "");
        th_table_column(&table, ALIGN_RIGHT, "outliers", "");
    }
    if (halves & MEDIANS)
        th_table_column(&table, ALIGN_LEFT, "source", "");
    add_figures(&table, benchmark, "counts", "", halves, sheet);
    add_figures(&table, benchmark, "metrics", "", halves, sheet);
    size_t i;
    json_t *region;
    json_array_foreach (json_object_get(benchmark, "regions"), i, region) {
        if (halves == SHAPES && th_varying_figures(region) == 0)
            continue;
        add_region_title(&table, region);
        add_figures(&table, region, "counts", "  ", halves, sheet);
        add_figures(&table, region, "metrics", "  ", halves, sheet);
    }
    return table;
}

/* One layout serves all the benchmarks, so that they are easy to compare. */
static bool all_fit(const json_t *benchmarks, const struct th_sheet *sheet) {
    struct th_sheet trial = {.is_markdown = sheet->is_markdown};
    bool fits = true;
    for (size_t i = 0; fits && i < json_array_size(benchmarks); i++) {
        struct th_sheet_table table =
            events_table(json_array_get(benchmarks, i), MEDIANS | SHAPES, &trial);
        fits = th_table_fits(&table, &trial);
        th_table_discard(&table);
    }
    json_decref(trial.footnotes);
    return fits;
}

static void print_benchmark(const json_t *benchmark, size_t number, bool fits,
                            struct th_sheet *sheet) {
    json_auto_t *name = th_benchmark_name(benchmark);
    bool is_function = json_object_get(benchmark, "function");
    print_title(sheet, json_sprintf("benchmark %zu: %s%s", number, json_string_value(name) ?: "",
                                    is_function ? ", for one call" : ""));
    struct th_sheet_table table = events_table(benchmark, fits ? MEDIANS | SHAPES : MEDIANS, sheet);
    th_table_print(&table, sheet);
    if (!fits) {
        table = events_table(benchmark, SHAPES, sheet);
        th_table_print(&table, sheet);
    }
    th_partial_counts_print(json_object_get(benchmark, "counts"), sheet);
    th_jvm_tables_print(benchmark, sheet);
}

static void add_comparisons(struct th_sheet_table *table, const json_t *owner, const char *indent) {
    const char *event;
    json_t *comparison;
    json_object_foreach (json_object_get(owner, "comparison"), event, comparison) {
        th_table_cell(table, "%s%s", indent, event);
        th_comparison_cells(table, comparison);
    }
}

static void print_comparison(const json_t *benchmark, size_t number, struct th_sheet *sheet) {
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "event", "");
    th_comparison_columns(&table);
    add_comparisons(&table, benchmark, "");
    size_t i;
    json_t *region;
    json_array_foreach (json_object_get(benchmark, "regions"), i, region) {
        if (json_object_get(region, "comparison"))
            add_region_title(&table, region);
        add_comparisons(&table, region, "  ");
    }
    if (json_array_size(table.cells) > 0)
        print_title(sheet, json_sprintf("benchmark %zu against benchmark 1", number));
    th_table_print(&table, sheet);
}

/* Many benchmarks, as from a sweep, are hard to take in from a table each. */
static void print_overview(const json_t *benchmarks, struct th_sheet *sheet) {
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "benchmark", "");
    th_table_column(&table, ALIGN_RIGHT, "wall-time", "");
    th_table_column(&table, ALIGN_RIGHT, "ratio", "");
    th_table_column(&table, ALIGN_LEFT, "verdict", "");
    size_t i;
    json_t *benchmark;
    json_array_foreach (benchmarks, i, benchmark) {
        const json_t *time = json_object_get(json_object_get(benchmark, "counts"), "wall-time");
        const json_t *comparison =
            json_object_get(json_object_get(benchmark, "comparison"), "wall-time");
        json_auto_t *name = th_benchmark_name(benchmark);
        th_table_cell(&table, "%zu: %s", i + 1, th_brief_name(json_string_value(name) ?: "").text);
        th_value_cell(&table, json_object_get(time, "value"), "ns", NULL);
        th_table_cell(&table, "%s",
                      comparison ? th_ratio_text(json_object_get(comparison, "ratio")).text : "");
        th_table_cell(&table, "%s", th_json_get_text(comparison, "verdict"));
    }
    th_sheet_heading(sheet, "all benchmarks against benchmark 1");
    th_table_print(&table, sheet);
}

int th_benchmark_tables_print(const json_t *result, struct th_sheet *sheet) {
    json_auto_t *benchmarks = th_benchmarks_completed(result);
    json_auto_t *conditions = th_settings_text(json_object_get(result, "conditions"));
    size_t count = json_array_size(benchmarks);
    bool fits = all_fit(benchmarks, sheet);
    for (size_t i = 0; i < count; i++)
        print_benchmark(json_array_get(benchmarks, i), i + 1, fits, sheet);
    for (size_t i = 1; i < count; i++)
        print_comparison(json_array_get(benchmarks, i), i + 1, sheet);
    if (count > 2)
        print_overview(benchmarks, sheet);
    if (json_string_length(conditions) > 0)
        th_sheet_paragraph(sheet, "conditions: ", json_string_value(conditions));
    return benchmarks ? 0 : FAIL_MEMORY();
}
