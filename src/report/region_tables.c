#include "report/region_tables.h"

#include "base/shortage.h"
#include "report/figure_cells.h"
#include "report/numbers.h"
#include "report/peak_tables.h"
#include "report/plots.h"
#include "report/region_counts.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

static void add_time(struct th_sheet_table *table, const json_t *region, const char *section,
                     const char *share_key) {
    const json_t *share = json_object_get(region, share_key);
    json_auto_t *percent = share ? json_real(100 * json_number_value(share)) : NULL;
    th_optional_cell(table, json_object_get(th_json_get_in(region, section, "wall-time"), "value"),
                     "ns");
    th_optional_cell(table, percent, "%");
}

static uint64_t thread_count(const json_t *region) {
    const json_t *threads = json_object_get(region, "threads");
    double count = 0;
    for (size_t i = 0; i < json_array_size(threads); i++)
        count += MAX(json_number_value(json_object_get(json_array_get(threads, i), "merged")), 1);
    return (uint64_t)MIN(count, (double)UINT32_MAX);
}

static void print_times(const struct th_region_rows *rows) {
    static const char *const spread[] = {"min", "p50", "p99", "max"};
    size_t step = rows->ranks ? LENGTH(spread) - 1 : 1; /* percentiles do not merge */
    bool has_threads = false;
    for (size_t i = 0; i < rows->count; i++)
        has_threads |= thread_count(rows->each[i].region) > 1;

    const json_t *time = th_json_get_in(rows->each[rows->count - 1].region, "counts", "wall-time");
    const char *source = *th_translation_mark(time, rows->sheet) ? "clock*" : "clock";
    struct th_sheet_table table = {.ends_with_total = rows->total};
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
        th_region_name_cell(&table, rows, i);
        if (has_threads)
            th_optional_cell(&table, threads, "");
        th_optional_cell(&table, json_object_get(region, "calls"), "");
        add_time(&table, region, "counts", "inclusive_share");
        add_time(&table, region, "exclusive", "share");
        for (size_t j = 0; j < LENGTH(spread); j += step)
            th_optional_cell(&table, th_json_get_in(region, "call_ns", spread[j]), "ns");
    }
    th_table_print(&table, rows->sheet);
}

static void print_histograms(const struct th_region_rows *rows) {
    const json_t *time = th_json_get_in(rows->each[rows->count - 1].region, "counts", "wall-time");
    const char *source = *th_translation_mark(time, rows->sheet) ? "clock*" : "clock";
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "region", "");
    th_table_column(&table, ALIGN_RIGHT, "shortest", source);
    th_table_column(&table, ALIGN_LEFT, "calls by time", "log scale");
    th_table_column(&table, ALIGN_RIGHT, "longest", source);
    for (size_t i = 0; i < rows->count; i++) {
        const json_t *edges = th_json_get_in(rows->each[i].region, "call_histogram", "edges_ns");
        if (!edges)
            continue;
        th_table_cell(&table, "%s", th_json_get_text(rows->each[i].region, "name"));
        th_optional_cell(&table, json_array_get(edges, 0), "ns");
        th_sheet_histogram(&table, th_json_get_in(rows->each[i].region, "call_histogram", "calls"),
                           rows->sheet);
        th_optional_cell(&table, json_array_get(edges, json_array_size(edges) - 1), "ns");
    }
    th_table_print(&table, rows->sheet);
}

static const json_t *percent_of(const json_t *region) {
    return th_json_get_in(region, "metrics", "percent-of-peak");
}

static void print_rooflines(const struct th_region_rows *rows, json_t *peak) {
    const json_t *sample = NULL;
    bool has_verdict = false;
    for (size_t i = 0; i < rows->count; i++) {
        const json_t *region = rows->each[i].region;
        if (!json_is_number(json_object_get(percent_of(sample), "value")) && percent_of(region))
            sample = region;
        has_verdict |= th_json_get_in(region, "roofline", "verdict") != NULL;
    }
    if (sample) {
        struct th_sheet_table table = {.ends_with_total = rows->total};
        th_table_column(&table, ALIGN_LEFT, "region", "inclusive");
        th_roofline_columns(&table, sample, has_verdict, rows->sheet);
        for (size_t i = 0; i < rows->count; i++) {
            th_region_name_cell(&table, rows, i);
            th_roofline_cells(&table, rows->each[i].region, sample, has_verdict, rows->sheet);
        }
        th_table_print(&table, rows->sheet);
    }
    th_peak_describe(peak, has_verdict, rows->sheet);
}

/* The translator leaves the probes out, though a result of an earlier release has them. */
static bool is_left_out(const json_t *figure) {
    const char *source = th_json_get_text(figure, "source");
    return json_number_value(json_object_get(figure, "value")) == 0 &&
           (strcmp(source, "translated") == 0 || strcmp(source, "modelled") == 0);
}

static bool any_is_left_out(json_t *costs) {
    const char *name;
    json_t *figure;
    json_object_foreach (costs, name, figure)
        if (is_left_out(figure))
            return true;
    return false;
}

static void put_costs(json_t *costs, FILE *stream) {
    const char *name, *joint = "";
    json_t *figure;
    json_object_foreach (costs, name, figure) {
        if (is_left_out(figure))
            continue;
        struct th_digits number =
            th_number_format(json_object_get(figure, "value"), th_json_get_text(figure, "unit"));
        bool is_named = strcmp(name, "wall-time") != 0;
        fprintf(stream, "%s%s%s%s%s%s", joint, number.digits, *number.unit ? " " : "", number.unit,
                is_named ? " " : "", is_named ? name : "");
        joint = ", ";
    }
}

static void print_probe_cost(const json_t *cost, struct th_sheet *sheet) {
    char text[2048] = "";
    FILE *stream = cost ? th_needed(fmemopen(text, sizeof text - 1, "w")) : NULL;
    if (!stream)
        return;
    fputs("The figures include the probes: ", stream);
    put_costs(json_object_get(cost, "counts"), stream);
    fputs(" a call, of which ", stream);
    put_costs(json_object_get(cost, "inside"), stream);
    fputs(" in the region itself.", stream);
    if (any_is_left_out(json_object_get(cost, "counts")))
        fputs(" Translated and modelled counts leave them out, but for the calls to them.", stream);
    fclose(stream);
    th_sheet_paragraph(sheet, "", text);
}

void th_region_tables_print(json_t *result, struct th_sheet *sheet) {
    const json_t *regions = json_object_get(result, "regions");
    json_t *total = json_object_get(result, "regions_total");
    if (regions && json_array_size(regions) == 0)
        th_sheet_paragraph(sheet, "", "No region has run.");
    struct th_region_rows rows = {th_region_tree(regions), json_array_size(regions), total, sheet,
                                  th_json_get_whole(json_object_get(result, "ranks"), "count")};
    if (rows.each && rows.count > 0) {
        if (total)
            rows.each[rows.count++] = (struct th_tree_row){total, 0};
        print_times(&rows);
        print_histograms(&rows);
        th_region_counts_print(&rows);
        print_rooflines(&rows, json_object_get(result, "peak"));
        print_probe_cost(json_object_get(result, "probe_cost"), sheet);
    }
    free(rows.each);
}
