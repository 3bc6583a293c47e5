#include "report/region_rows.h"

#include "result/document.h"

enum { DEEPEST_INDENT = 12 };

void th_region_name_cell(struct th_sheet_table *table, const struct th_region_rows *rows,
                         size_t index) {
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
