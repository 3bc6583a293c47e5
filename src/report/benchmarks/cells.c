#include "report/benchmarks/cells.h"

#include "result/document.h"

#include <math.h>
#include <string.h>

void th_comparison_columns(struct th_sheet_table *table) {
    th_table_column(table, ALIGN_RIGHT, "ratio", "");
    th_table_column(table, ALIGN_RIGHT, "interval", "");
    th_table_column(table, ALIGN_RIGHT, "confidence", "");
    th_table_column(table, ALIGN_LEFT, "verdict", "");
}

struct th_sheet_number th_ratio_text(const json_t *ratio) {
    if (!json_is_number(ratio))
        return (struct th_sheet_number){"inf"};
    json_auto_t *real = json_real(json_number_value(ratio));
    return th_sheet_number(real, "");
}

void th_comparison_cells(struct th_sheet_table *table, const json_t *comparison) {
    const json_t *low = json_object_get(comparison, "low");
    const json_t *high = json_object_get(comparison, "high");
    const json_t *confidence = json_object_get(comparison, "confidence");
    th_table_cell(table, "%s", th_ratio_text(json_object_get(comparison, "ratio")).text);
    if (low && high && !json_equal(low, high))
        th_table_cell(table, "%s to %s", th_ratio_text(low).text, th_ratio_text(high).text);
    else
        th_table_cell(table, "%s", "");
    if (confidence) /* rounded down, so that it never claims 100% */
        th_table_cell(table, "%.1f%%",
                      floor(1000 * MIN(json_number_value(confidence), 0.9999)) / 10);
    else
        th_table_cell(table, "%s", th_json_get_text(comparison, "method"));
    th_table_cell(table, "%s", th_json_get_text(comparison, "verdict"));
}

void th_run_spread_cell(struct th_sheet_table *table, const json_t *figure,
                        const json_t *statistics) {
    double median = json_number_value(json_object_get(figure, "value"));
    double mad = json_number_value(json_object_get(statistics, "mad"));
    if (th_json_get_whole(statistics, "runs") < 2)
        th_table_cell(table, "%s", "");
    else if (!json_object_get(statistics, "histogram"))
        th_table_cell(table, "none");
    else
        th_table_cell(table, "%.1f%%", median > 0 ? 100 * mad / median : 0);
}

/* In brief, since a large count's digits would not fit three times over. */
void th_extreme_cell(struct th_sheet_table *table, const json_t *figure, const json_t *extreme) {
    static const char *const prefixes[] = {"", " k", " M", " G", " T", " P", " E"};
    const char *unit = th_json_get_text(figure, "unit");
    double amount = json_number_value(extreme);
    size_t prefix = 0;
    bool is_long = !*unit && amount >= 1e6;
    for (; is_long && prefix + 1 < LENGTH(prefixes) && amount >= 999.95; prefix++)
        amount /= 1000;
    json_auto_t *brief = json_real(amount);
    th_table_cell(table, "%s%s", th_sheet_number(prefix ? brief : extreme, unit).text,
                  prefixes[prefix]);
}

void th_range_columns(struct th_sheet_table *table) {
    th_table_column(table, ALIGN_RIGHT, "spread", "");
    th_table_column(table, ALIGN_RIGHT, "min", "");
    th_table_column(table, ALIGN_RIGHT, "max", "");
}

void th_range_cells(struct th_sheet_table *table, const json_t *figure, const json_t *statistics) {
    static const char *const extremes[] = {"min", "max"};
    th_run_spread_cell(table, figure, statistics);
    for (size_t i = 0; i < LENGTH(extremes); i++) {
        if (json_object_get(statistics, "histogram"))
            th_extreme_cell(table, figure, json_object_get(statistics, extremes[i]));
        else
            th_table_cell(table, "%s", "");
    }
}

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

struct th_sheet_number th_brief_name(const char *name) {
    enum { HEAD = 17, TAIL = 24, WHOLE = HEAD + 3 + TAIL };
    struct th_sheet_number brief;
    size_t length = strlen(name), head = HEAD, tail = length - TAIL;
    if (length <= WHOLE) {
        memcpy(brief.text, name, length + 1);
        return brief;
    }
    while (head > 0 && continues_character(name[head]))
        head--;
    while (continues_character(name[tail]))
        tail++;
    snprintf(brief.text, sizeof brief.text, "%.*s...%s", (int)head, name, name + tail);
    return brief;
}
