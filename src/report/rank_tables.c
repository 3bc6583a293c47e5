#include "report/rank_tables.h"

#include "report/figure_cells.h"
#include "report/numbers.h"
#include "result/document.h"

#include <string.h>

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
