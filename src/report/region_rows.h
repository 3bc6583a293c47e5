/* What every table of regions shares: its rows, and their names. */
#pragma once

#include "report/region_tree.h"
#include "report/sheet.h"

/* The regions in the order shown, and then their total if the result has one. */
struct th_region_rows {
    struct th_tree_row *each;
    size_t count;
    const json_t *total;
    struct th_sheet *sheet;
    uint64_t ranks; /* that were merged, or 0 */
};

/* Adds the row's name, indented, and marked if it is still open or is on only some ranks. */
void th_region_name_cell(struct th_sheet_table *table, const struct th_region_rows *rows,
                         size_t index);
