#include "results/region_tables.h"

#include "results/document.h"
#include "results/figure_cells.h"
#include "results/numbers.h"
#include "results/peak_tables.h"
#include "results/plots.h"
#include "results/rank_tables.h"
#include "results/region_tree.h"

#include <stdlib.h>
#include <string.h>

enum { DEEPEST_INDENT = 12 };

/* The regions in the order shown, and then their total if the result has one. */
struct rows {
    struct th_tree_row *each;
    size_t count;
    const json_t *total;
    struct th_sheet *sheet;
    uint64_t ranks; /* that were merged, or 0 */
};

static json_t *figure_of(const json_t *region, const char *section, const char *name) {
    return json_object_get(json_object_get(region, section), name);
}

static void add_name(struct th_table *table, const struct rows *rows, size_t index) {
    const struct th_tree_row *row = &rows->each[index];
    char mark[32] = "";
    if (json_number_value(json_object_get(row->region, "open")) > 0)
        snprintf(mark, sizeof mark, " [%zu]",
                 th_sheet_footnote(rows->sheet, "had not ended: has its time so far, and its other "
                                                "counts up to its thread's last probe"));
    char part[64] = "";
    uint64_t ranks = th_json_get_whole(json_object_get(row->region, "ranks"), "count");
    if (ranks > 0 && ranks < rows->ranks)
        snprintf(part, sizeof part, " (%ju of %ju ranks)", (uintmax_t)ranks,
                 (uintmax_t)rows->ranks);
    th_table_cell(table, "%*s%s%s%s", 2 * (int)MIN(row->depth, DEEPEST_INDENT), "",
                  row->region == rows->total ? "total" : th_json_get_text(row->region, "name"),
                  part, mark);
}

/* Blank where the row has no such thing. */
static void add_value(struct th_table *table, const json_t *value, const char *unit) {
    th_table_cell(table, "%s", value ? th_number_text(value, unit).text : "");
}

static void add_time(struct th_table *table, const json_t *region, const char *section,
                     const char *share_key) {
    const json_t *share = json_object_get(region, share_key);
    json_auto_t *percent = share ? json_real(100 * json_number_value(share)) : NULL;
    add_value(table, json_object_get(figure_of(region, section, "wall-time"), "value"), "ns");
    add_value(table, percent, "%");
}

static uint64_t thread_count(const json_t *region) {
    const json_t *threads = json_object_get(region, "threads");
    double count = 0;
    for (size_t i = 0; i < json_array_size(threads); i++)
        count += MAX(json_number_value(json_object_get(json_array_get(threads, i), "merged")), 1);
    return (uint64_t)MIN(count, (double)UINT32_MAX);
}

static void print_times(const struct rows *rows) {
    static const char *const spread[] = {"min", "p50", "p99", "max"};
    size_t step = rows->ranks ? LENGTH(spread) - 1 : 1; /* percentiles do not merge */
    bool has_threads = false;
    for (size_t i = 0; i < rows->count; i++)
        has_threads |= thread_count(rows->each[i].region) > 1;

    const json_t *time = figure_of(rows->each[rows->count - 1].region, "counts", "wall-time");
    const char *source = *th_translation_mark(time, rows->sheet) ? "clock*" : "clock";
    struct th_table table = {.ends_with_total = rows->total};
    th_table_column(&table, ALIGN_LEFT, "region", "");
    if (has_threads)
        th_table_column(&table, ALIGN_RIGHT, "threads", "");
    th_table_column(&table, ALIGN_RIGHT, "calls", "");
    th_table_column(&table, ALIGN_RIGHT, "inclusive", source);
    th_table_column(&table, ALIGN_RIGHT, "share", "");
    th_table_column(&table, ALIGN_RIGHT, "exclusive", source);
    th_table_column(&table, ALIGN_RIGHT, "share", "");
    for (size_t i = 0; i < LENGTH(spread); i += step)
        th_table_column(&table, ALIGN_RIGHT, spread[i], "per call");

    for (size_t i = 0; i < rows->count; i++) {
        const json_t *region = rows->each[i].region;
        json_auto_t *threads = thread_count(region) ? th_json_number(thread_count(region)) : NULL;
        add_name(&table, rows, i);
        if (has_threads)
            add_value(&table, threads, "");
        add_value(&table, json_object_get(region, "calls"), "");
        add_time(&table, region, "counts", "inclusive_share");
        add_time(&table, region, "exclusive", "share");
        for (size_t j = 0; j < LENGTH(spread); j += step)
            add_value(&table, figure_of(region, "call_ns", spread[j]), "ns");
    }
    th_table_print(&table, rows->sheet);
}

static void print_histograms(const struct rows *rows) {
    const json_t *time = figure_of(rows->each[rows->count - 1].region, "counts", "wall-time");
    const char *source = *th_translation_mark(time, rows->sheet) ? "clock*" : "clock";
    struct th_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "region", "");
    th_table_column(&table, ALIGN_RIGHT, "shortest", source);
    th_table_column(&table, ALIGN_LEFT, "calls by time", "log scale");
    th_table_column(&table, ALIGN_RIGHT, "longest", source);
    for (size_t i = 0; i < rows->count; i++) {
        const json_t *edges = figure_of(rows->each[i].region, "call_histogram", "edges_ns");
        if (!edges)
            continue;
        th_table_cell(&table, "%s", th_json_get_text(rows->each[i].region, "name"));
        add_value(&table, json_array_get(edges, 0), "ns");
        th_histogram_cell(&table, figure_of(rows->each[i].region, "call_histogram", "calls"),
                          rows->sheet);
        add_value(&table, json_array_get(edges, json_array_size(edges) - 1), "ns");
    }
    th_table_print(&table, rows->sheet);
}

/* A region's counts and metrics share a table. */
static const json_t *shown_figure(const json_t *region, const char *section, const char *name) {
    const json_t *figure = figure_of(region, section, name);
    return figure || strcmp(section, "counts") != 0 ? figure : figure_of(region, "metrics", name);
}

/* A figure whose source is not its column's says so itself. */
static void add_figure(struct th_table *table, const json_t *figure, const json_t *column,
                       struct th_sheet *sheet) {
    const json_t *value = json_object_get(figure, "value");
    const char *unit = th_json_get_text(figure, "unit");
    if (!figure)
        th_table_cell(table, "%s", "");
    else if (json_equal(json_object_get(figure, "source"), json_object_get(column, "source")))
        th_value_cell(table, value, unit, json_object_get(figure, "coverage"));
    else
        th_table_cell(table, "(%s) %s", th_source_label(figure, sheet).text,
                      th_number_text(value, unit).text);
}

/* Prints the columns from `at` on, as many as fit. Returns the next one, or NULL. */
static void *print_counts_part(const struct rows *rows, const char *section, json_t *columns,
                               void *at) {
    struct th_table table = {.ends_with_total = rows->total};
    th_table_column(&table, ALIGN_LEFT, "region",
                    strcmp(section, "counts") == 0 ? "inclusive" : section);
    void *shown[FIGURES_ACROSS];
    size_t across = 0;
    for (; at && across < FIGURES_ACROSS; at = json_object_iter_next(columns, at)) {
        shown[across++] = at;
        th_figure_column(&table, json_object_iter_key(at), json_object_iter_value(at), rows->sheet);
    }
    for (size_t row = 0; row < rows->count; row++) {
        add_name(&table, rows, row);
        for (size_t i = 0; i < across; i++)
            add_figure(
                &table,
                shown_figure(rows->each[row].region, section, json_object_iter_key(shown[i])),
                json_object_iter_value(shown[i]), rows->sheet);
    }
    th_table_print(&table, rows->sheet);
    return at;
}

/* Adds a figure of each name in the section to `columns`, to stand for the rest. */
static void find_columns(const struct rows *rows, const char *section, json_t *columns) {
    for (size_t i = 0; i < rows->count; i++)
        json_object_update_missing(columns, json_object_get(rows->each[i].region, section));
    json_object_del(columns, "wall-time");
    const char *name;
    json_t *column;
    void *next;
    json_object_foreach_safe (columns, next, name, column)
        if (th_is_peak_metric(name))
            json_object_del(columns, name);
}

static void print_counts(const struct rows *rows, const char *section, json_t *columns) {
    bool has_news = json_object_size(columns) > (json_object_get(columns, "ticks") ? 1 : 0);
    for (void *at = json_object_iter(columns); at && has_news;)
        at = print_counts_part(rows, section, columns, at);
}

/* Exclusive counts earn a table where they were measured and differ from the inclusive ones. */
static void drop_dull_columns(const struct rows *rows, json_t *columns) {
    const char *name;
    json_t *column;
    void *next;
    json_object_foreach_safe (columns, next, name, column) {
        bool differs = false;
        for (size_t i = 0; i < rows->count; i++)
            differs |= !json_equal(figure_of(rows->each[i].region, "counts", name),
                                   figure_of(rows->each[i].region, "exclusive", name)) &&
                       figure_of(rows->each[i].region, "exclusive", name);
        if (!differs || strcmp(th_json_get_text(column, "source"), "declared") == 0)
            json_object_del(columns, name);
    }
}

/* One event over the merged ranks. A row whose source is not the column's says so itself. */
static void print_spreads(const struct rows *rows, const char *section, const char *event) {
    const json_t *column = NULL;
    for (size_t i = 0; !column && i < rows->count; i++)
        if (figure_of(json_object_get(rows->each[i].region, "ranks"), section, event))
            column = figure_of(rows->each[i].region, section, event);
    if (!column)
        return;
    json_auto_t *title =
        json_sprintf("%s%s by rank", strcmp(section, "counts") ? "exclusive " : "", event);
    struct th_table table = {.ends_with_total = rows->total};
    th_table_column(&table, ALIGN_LEFT, "region", json_string_value(title) ?: "");
    th_spread_columns(&table, th_source_label(column, rows->sheet).text);
    th_table_column(&table, ALIGN_LEFT, "", "");
    for (size_t i = 0; i < rows->count; i++) {
        const json_t *region = rows->each[i].region, *figure = figure_of(region, section, event);
        if (!figure && region != rows->total)
            continue;
        struct th_label own = th_source_label(figure, rows->sheet);
        add_name(&table, rows, i);
        th_spread_cells(&table, figure_of(json_object_get(region, "ranks"), section, event),
                        th_json_get_text(figure, "unit"));
        th_table_cell(&table, "%s",
                      strcmp(own.text, th_source_label(column, rows->sheet).text) ? own.text : "");
    }
    th_table_print(&table, rows->sheet);
}

static void print_all_spreads(const struct rows *rows, json_t *events) {
    bool is_nested = false;
    for (size_t i = 0; i < rows->count; i++)
        is_nested |= !json_equal(figure_of(rows->each[i].region, "counts", "wall-time"),
                                 figure_of(rows->each[i].region, "exclusive", "wall-time"));
    print_spreads(rows, "counts", "wall-time");
    if (is_nested)
        print_spreads(rows, "exclusive", "wall-time");
    for (void *at = json_object_iter(events); at; at = json_object_iter_next(events, at))
        if (strcmp(json_object_iter_key(at), "ticks") != 0)
            print_spreads(rows, "counts", json_object_iter_key(at));
}

static void print_rooflines(const struct rows *rows, json_t *peak) {
    const json_t *sample = NULL;
    bool has_verdict = false;
    for (size_t i = 0; i < rows->count; i++) {
        const json_t *region = rows->each[i].region;
        sample = !sample && figure_of(region, "metrics", "percent-of-peak") ? region : sample;
        has_verdict |= figure_of(region, "roofline", "verdict") != NULL;
    }
    if (sample) {
        struct th_table table = {.ends_with_total = rows->total};
        th_table_column(&table, ALIGN_LEFT, "region", "inclusive");
        th_roofline_columns(&table, sample, has_verdict, rows->sheet);
        for (size_t i = 0; i < rows->count; i++) {
            add_name(&table, rows, i);
            th_roofline_cells(&table, rows->each[i].region, sample, has_verdict, rows->sheet);
        }
        th_table_print(&table, rows->sheet);
    }
    th_peak_describe(peak, has_verdict, rows->sheet);
}

static void put_costs(json_t *costs, FILE *stream) {
    const char *name, *joint = "";
    json_t *figure;
    json_object_foreach (costs, name, figure) {
        struct th_number number =
            th_number_format(json_object_get(figure, "value"), th_json_get_text(figure, "unit"));
        bool is_named = strcmp(name, "wall-time") != 0;
        fprintf(stream, "%s%s%s%s%s%s", joint, number.digits, *number.unit ? " " : "", number.unit,
                is_named ? " " : "", is_named ? name : "");
        joint = ", ";
    }
}

static void print_probe_cost(const json_t *cost, struct th_sheet *sheet) {
    char text[2048] = "";
    FILE *stream = cost ? fmemopen(text, sizeof text - 1, "w") : NULL;
    if (!stream)
        return;
    fputs("The figures include the probes: ", stream);
    put_costs(json_object_get(cost, "counts"), stream);
    fputs(" a call, of which ", stream);
    put_costs(json_object_get(cost, "inside"), stream);
    fputs(" in the region itself.", stream);
    fclose(stream);
    th_sheet_paragraph(sheet, "", text);
}

void th_region_tables_print(json_t *result, struct th_sheet *sheet) {
    const json_t *regions = json_object_get(result, "regions");
    json_t *total = json_object_get(result, "regions_total");
    if (regions && json_array_size(regions) == 0)
        th_sheet_paragraph(sheet, "", "No region has run.");
    struct rows rows = {th_region_tree(regions), json_array_size(regions), total, sheet,
                        th_json_get_whole(json_object_get(result, "ranks"), "count")};
    if (rows.each && rows.count > 0) {
        if (total)
            rows.each[rows.count++] = (struct th_tree_row){total, 0};
        json_auto_t *inclusive = json_object();
        json_auto_t *exclusive = json_object();
        find_columns(&rows, "counts", inclusive);
        find_columns(&rows, "metrics", inclusive);
        find_columns(&rows, "exclusive", exclusive);
        drop_dull_columns(&rows, exclusive);
        print_times(&rows);
        print_histograms(&rows);
        print_counts(&rows, "counts", inclusive);
        print_counts(&rows, "exclusive", exclusive);
        if (rows.ranks)
            print_all_spreads(&rows, inclusive);
        print_rooflines(&rows, json_object_get(result, "peak"));
        print_probe_cost(json_object_get(result, "probe_cost"), sheet);
    }
    free(rows.each);
}
