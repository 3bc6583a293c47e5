#include "report/rank_tables.h"

#include "report/figure_cells.h"
#include "report/numbers.h"
#include "result/document.h"

#include <string.h>

enum { FUNCTIONS_SHOWN = 10 };

static double number_in(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

void th_spread_columns(struct th_sheet_table *table, const char *subheading) {
    th_table_column(table, ALIGN_RIGHT, "sum", subheading);
    th_table_column(table, ALIGN_RIGHT, "min", "");
    th_table_column(table, ALIGN_RIGHT, "rank", "");
    th_table_column(table, ALIGN_RIGHT, "mean", "");
    th_table_column(table, ALIGN_RIGHT, "max", "");
    th_table_column(table, ALIGN_RIGHT, "rank", "");
    th_table_column(table, ALIGN_RIGHT, "imbalance", "");
}

static void add_value(struct th_sheet_table *table, const json_t *spread, const char *key,
                      const char *unit) {
    th_value_cell(table, json_object_get(spread, key), unit, NULL);
}

/* A rank is a name, so its digits are not grouped. */
static void add_rank(struct th_sheet_table *table, const json_t *spread, const char *key) {
    if (json_object_get(spread, key) && number_in(spread, "min") < number_in(spread, "max"))
        th_table_cell(table, "%.0f", number_in(spread, key));
    else
        th_table_cell(table, "%s", "");
}

void th_spread_cells(struct th_sheet_table *table, const json_t *spread, const char *unit) {
    json_auto_t *percent = spread ? json_real(100 * number_in(spread, "imbalance")) : NULL;
    add_value(table, spread, "sum", unit);
    add_value(table, spread, "min", unit);
    add_rank(table, spread, "min_rank");
    add_value(table, spread, "mean", unit);
    add_value(table, spread, "max", unit);
    add_rank(table, spread, "max_rank");
    th_value_cell(table, percent, "%", NULL);
}

/* Without its footnote, which is about the merged value. */
static void add_source(struct th_sheet_table *table, json_t *figure, struct th_sheet *sheet) {
    json_auto_t *plain = json_copy(figure);
    json_object_del(plain, "note");
    th_table_cell(table, "%s", th_source_label(plain, sheet).text);
}

void th_rank_totals_print(const json_t *result, struct th_sheet *sheet) {
    json_t *spreads = json_object_get(json_object_get(result, "ranks"), "counts"), *spread;
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "event, by rank", "");
    th_spread_columns(&table, "");
    th_table_column(&table, ALIGN_LEFT, "source", "");
    const char *name;
    json_object_foreach (spreads, name, spread) {
        json_t *figure = json_object_get(json_object_get(result, "counts"), name);
        th_table_cell(&table, "%s", name);
        th_spread_cells(&table, spread, th_json_get_text(figure, "unit"));
        add_source(&table, figure, sheet);
    }
    th_table_print(&table, sheet);
}

static void print_functions(const json_t *profile, struct th_sheet *sheet) {
    const json_t *functions = json_object_get(profile, "functions");
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "function", "samples by rank");
    th_spread_columns(&table, th_json_get_text(profile, "source"));
    for (size_t i = 0; i < MIN(json_array_size(functions), FUNCTIONS_SHOWN); i++) {
        const json_t *function = json_array_get(functions, i);
        const json_t *spread = json_object_get(json_object_get(function, "ranks"), "samples");
        if (!spread)
            continue;
        th_table_cell(&table, "%s", th_json_get_text(function, "name"));
        th_spread_cells(&table, spread, "");
    }
    th_table_print(&table, sheet);
}

struct time_text {
    char text[80];
};

static struct time_text time_text(const json_t *spread, const char *key) {
    struct th_digits number = th_number_format(json_object_get(spread, key), "ns");
    struct time_text time;
    snprintf(time.text, sizeof time.text, "%s %s", number.digits, number.unit);
    return time;
}

static void print_slowest(const json_t *slowest, struct th_sheet *sheet) {
    const json_t *time = json_object_get(slowest, "time_ns");
    const char *host = th_json_get_text(slowest, "host");
    bool by_regions = strcmp(th_json_get_text(slowest, "by"), "regions") == 0;
    json_auto_t *text = json_sprintf(
        "The slowest is rank %.0f%s%s, with %s %s against a mean of %s.",
        number_in(slowest, "rank"), *host ? " on " : "", host, time_text(time, "max").text,
        by_regions ? "in regions" : "of wall-time", time_text(time, "mean").text);
    if (slowest && text)
        th_sheet_paragraph(sheet, "", json_string_value(text));
}

void th_rank_findings_print(const json_t *result, struct th_sheet *sheet) {
    const json_t *ranks = json_object_get(result, "ranks");
    if (!ranks)
        return;
    print_functions(json_object_get(result, "profile"), sheet);
    print_slowest(json_object_get(ranks, "slowest"), sheet);
    th_sheet_paragraph(sheet, "", "Imbalance is how far the maximum is above the mean.");
}
