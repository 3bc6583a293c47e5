#include "report/size_tables.h"

#include "report/figure_cells.h"
#include "report/numbers.h"
#include "result/document.h"

static const json_t *find_figure(const json_t *regions, const char *section, const char *name) {
    for (size_t i = 0; i < json_array_size(regions); i++) {
        const json_t *sizes = json_object_get(json_array_get(regions, i), "sizes");
        for (size_t j = 0; j < json_array_size(sizes); j++)
            if (th_json_get_in(json_array_get(sizes, j), section, name))
                return th_json_get_in(json_array_get(sizes, j), section, name);
    }
    return NULL;
}

static void add_range(struct th_sheet_table *table, const json_t *size) {
    uint64_t from = th_json_get_whole(size, "from"), to = th_json_get_whole(size, "to");
    if (to == 0)
        th_table_cell(table, "no work");
    else if (from == to)
        th_table_cell(table, "%s", th_sheet_whole(from).text);
    else
        th_table_cell(table, "%s-%s", th_sheet_whole(from).text, th_sheet_whole(to).text);
}

static const struct {
    const char *name, *unit;
} metrics[] = {{"gflops", ""}, {"percent-of-peak", "%"}};

static void add_row(struct th_sheet_table *table, const char *routine, const json_t *size,
                    bool has_median, const bool *is_shown) {
    json_auto_t *percent = json_real(100 * json_number_value(json_object_get(size, "share")));
    th_table_cell(table, "%s", routine);
    add_range(table, size);
    th_optional_cell(table, json_object_get(size, "calls"), "");
    th_optional_cell(table, json_object_get(th_json_get_in(size, "counts", "wall-time"), "value"),
                     "ns");
    th_optional_cell(table, percent, "%");
    if (has_median)
        th_optional_cell(table, th_json_get_in(size, "call_ns", "p50"), "ns");
    for (size_t i = 0; i < LENGTH(metrics); i++)
        if (is_shown[i])
            th_optional_cell(
                table, json_object_get(th_json_get_in(size, "metrics", metrics[i].name), "value"),
                metrics[i].unit);
}

/* Without the figure's footnote, which is about its own row. */
static void add_column(struct th_sheet_table *table, const char *heading, const json_t *figure,
                       struct th_sheet *sheet) {
    char source[48];
    snprintf(source, sizeof source, "%.32s%s", th_json_get_text(figure, "source"),
             th_translation_mark(figure, sheet));
    th_table_column(table, ALIGN_RIGHT, heading, source);
}

static double routine_share(const json_t *region) {
    return json_object_get(region, "sizes") ? json_number_value(json_object_get(region, "share"))
                                            : 0;
}

void th_size_tables_print(const json_t *result, struct th_sheet *sheet) {
    const json_t *regions = json_object_get(result, "regions");
    const json_t *time = find_figure(regions, "counts", "wall-time");
    if (!time)
        return;
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "routine", "");
    th_table_column(&table, ALIGN_RIGHT, "size", "");
    th_table_column(&table, ALIGN_RIGHT, "calls", "");
    add_column(&table, "time", time, sheet);
    th_table_column(&table, ALIGN_RIGHT, "share", "");
    bool has_median = !json_object_get(result, "ranks"); /* percentiles do not merge */
    if (has_median)
        th_table_column(&table, ALIGN_RIGHT, "p50", "per call");
    bool is_shown[LENGTH(metrics)];
    for (size_t i = 0; i < LENGTH(metrics); i++) {
        const json_t *figure = find_figure(regions, "metrics", metrics[i].name);
        if ((is_shown[i] = figure))
            add_column(&table, metrics[i].name, figure, sheet);
    }
    double all = 0;
    for (size_t i = 0; i < json_array_size(regions); i++)
        all += routine_share(json_array_get(regions, i));
    for (size_t i = 0; i < json_array_size(regions); i++) {
        const json_t *region = json_array_get(regions, i);
        const json_t *sizes = json_object_get(region, "sizes");
        if (routine_share(region) < all / 100)
            continue;
        for (size_t j = 0; j < json_array_size(sizes); j++)
            add_row(&table, j == 0 ? th_json_get_text(region, "name") : "",
                    json_array_get(sizes, j), has_median, is_shown);
    }
    if (!sheet->is_markdown)
        fputc('\n', sheet->stream);
    th_table_print(&table, sheet);
    th_sheet_paragraph(
        sheet, "",
        "A call's size is the geometric mean of its m, n and k or nrhs. For routines "
        "with under 1% of the routines' time, sizes are only in JSON and CSV. A routine's wrapper "
        "costs nearly as much again as the probes.");
}
