#include "results/profile_tables.h"

#include "results/document.h"
#include "results/numbers.h"

int th_profile_tables_print(json_t *result, const struct th_profile_view *view,
                            struct th_sheet *sheet) {
    const json_t *functions = json_object_get(json_object_get(result, "profile"), "functions");
    struct th_table table = {0};
    th_table_column(&table, ALIGN_RIGHT, "samples", "");
    th_table_column(&table, ALIGN_LEFT, "module", "");
    th_table_column(&table, ALIGN_LEFT, "function", "");
    for (size_t i = 0; i < MIN(json_array_size(functions), th_view_rows(view)); i++) {
        const json_t *function = json_array_get(functions, i);
        th_table_cell(&table, "%s", th_number_text(json_object_get(function, "samples"), "").text);
        th_table_cell(&table, "%s", th_json_get_text(function, "module"));
        th_table_cell(&table, "%s", th_json_get_text(function, "name"));
    }
    th_table_print(&table, sheet);
    return 0;
}
