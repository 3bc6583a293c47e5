#include "report/profile/sample_cells.h"

#include "report/numbers.h"

#include <string.h>

void th_sample_columns(struct th_sheet_table *table, bool has_plain) {
    th_table_column(table, ALIGN_RIGHT, "share", "");
    th_table_column(table, ALIGN_RIGHT, "samples", "");
    if (has_plain) {
        th_table_column(table, ALIGN_RIGHT, "plain share", "");
        th_table_column(table, ALIGN_RIGHT, "plain", "");
    }
}

void th_samples_share_cell(struct th_sheet_table *table, uint64_t part, uint64_t total) {
    th_table_cell(table, "%.1f%%", total ? 100 * (double)part / (double)total : 0);
}

static void add_pair(struct th_sheet_table *table, uint64_t samples, uint64_t total) {
    if (samples > 0)
        th_samples_share_cell(table, samples, total);
    else
        th_table_cell(table, "%s", "");
    th_table_cell(table, "%s", samples > 0 ? th_sheet_whole(samples).text : "");
}

void th_sample_cells(struct th_sheet_table *table, bool has_plain, struct th_tracks samples,
                     struct th_tracks total) {
    add_pair(table, samples.best, total.best);
    if (has_plain)
        add_pair(table, samples.plain, total.plain);
}

void th_line_cell(struct th_sheet_table *table, const struct th_profile_data *data,
                  const struct th_line_row *line) {
    if (line && line->file != NO_ROW)
        th_table_cell(table, "%s:%u", basename(th_profile_file(data, line->file)), line->line);
    else
        th_table_cell(table, "%s", "");
}

void th_skip_to_last_cell(struct th_sheet_table *table) {
    size_t filled = json_array_size(table->cells) % table->column_count;
    for (; filled + 1 < table->column_count; filled++)
        th_table_cell(table, "%s", "");
}
