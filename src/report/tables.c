#include "report/tables.h"

#include "base/shortage.h"
#include "report/benchmarks/cells.h"
#include "report/benchmarks/tables.h"
#include "report/command_text.h"
#include "report/figure_cells.h"
#include "report/numbers.h"
#include "report/profile/tables.h"
#include "report/rank_tables.h"
#include "report/region_tables.h"
#include "report/series_plots.h"
#include "report/size_tables.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

static void print_heading(const json_t *result, struct th_sheet *sheet) {
    char *text = NULL;
    size_t length;
    FILE *stream = th_memory_stream(&text, &length);
    if (!stream)
        return;
    fputs("tallyho:", stream);
    const json_t *command = json_object_get(result, "command");
    size_t benchmarks = json_array_size(json_object_get(result, "benchmarks"));
    fputs(json_array_size(command) > 0 ? " " : "", stream);
    th_put_command(command, stream);
    if (!command && benchmarks > 0)
        fprintf(stream, " %zu benchmark%s", benchmarks, benchmarks == 1 ? "" : "s");
    size_t runs = json_array_size(json_object_get(result, "runs"));
    if (runs > 0)
        fprintf(stream, runs == 1 ? "  (%zu native run)" : "  (median of %zu native runs)", runs);
    if (json_is_true(json_object_get(result, "interrupted")))
        fputs("  (interrupted)", stream);
    th_put_job(result, stream);
    double status = json_number_value(json_object_get(result, "exit_status"));
    if (json_object_get(result, "pid"))
        fprintf(stream, "  (process %.0f)", json_number_value(json_object_get(result, "pid")));
    if (json_object_get(result, "signal"))
        fprintf(stream, "  (killed by %s)", th_json_get_text(result, "signal"));
    else if (status != 0)
        fprintf(stream, "  (exit status %.0f)", status);
    fclose(stream);
    th_sheet_heading(sheet, text);
    free(text);
}

static const char *meaning_of(const char *name) {
    for (const struct th_metric *metric = th_metrics; metric->name; metric++)
        if (strcmp(metric->name, name) == 0)
            return metric->meaning;
    return "";
}

/* `statistics` is NULL unless the figures are medians. */
static void print_figures(json_t *figures, const json_t *statistics, bool are_metrics,
                          struct th_sheet *sheet) {
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, are_metrics ? "metric" : "event", "");
    th_table_column(&table, ALIGN_RIGHT, "value", "");
    th_table_column(&table, ALIGN_LEFT, "", "");
    if (statistics)
        th_range_columns(&table);
    th_table_column(&table, ALIGN_LEFT, "source", "");
    if (are_metrics)
        th_table_column(&table, ALIGN_LEFT, "meaning", "");
    const char *name;
    json_t *figure;
    json_object_foreach (figures, name, figure) {
        struct th_digits number =
            th_number_format(json_object_get(figure, "value"), th_json_get_text(figure, "unit"));
        th_table_cell(&table, "%s", name);
        th_table_cell(&table, "%s", number.digits);
        th_table_cell(&table, "%s", number.unit);
        if (statistics)
            th_range_cells(&table, figure, json_object_get(statistics, name));
        th_table_cell(&table, "%s", th_source_label(figure, sheet).text);
        if (are_metrics)
            th_table_cell(&table, "%s", meaning_of(name));
    }
    th_table_print(&table, sheet);
}

/* Prints the columns from `at` on, as many as fit. Returns the next one, or NULL. */
static void *print_series_part(const json_t *series, json_t *columns, void *at,
                               struct th_sheet *sheet) {
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_RIGHT,
                    *th_json_get_text(series, "name") ? th_json_get_text(series, "name") : "sample",
                    "");
    th_table_column(&table, ALIGN_RIGHT, "at", "clock");
    const json_t *shown[FIGURES_ACROSS];
    size_t across = 0;
    for (; at && across < FIGURES_ACROSS; at = json_object_iter_next(columns, at)) {
        shown[across] = json_object_iter_value(at);
        th_figure_column(&table, json_object_iter_key(at), shown[across++], sheet);
    }
    const json_t *times = json_object_get(series, "time_ns");
    for (size_t row = 0; row < json_array_size(times); row++) {
        th_table_cell(&table, "%zu", row);
        th_value_cell(&table, json_array_get(times, row), "ns", NULL);
        for (size_t i = 0; i < across; i++)
            th_value_cell(&table, json_array_get(json_object_get(shown[i], "values"), row),
                          th_json_get_text(shown[i], "unit"),
                          json_array_get(json_object_get(shown[i], "coverages"), row));
    }
    th_table_print(&table, sheet);
    return at;
}

static void print_series(const json_t *series, struct th_sheet *sheet) {
    json_auto_t *columns = json_object();
    json_object_update(columns, json_object_get(series, "counts"));
    json_object_update(columns, json_object_get(series, "metrics"));
    for (void *at = json_object_iter(columns); at;)
        at = print_series_part(series, columns, at, sheet);
    th_series_plots_print(series, sheet);
}

static void print_series_remarks(const json_t *series, struct th_sheet *sheet) {
    const json_t *dropped = json_object_get(series, "dropped");
    const char *name = th_json_get_text(series, "name");
    char text[512];
    if (json_array_size(json_object_get(series, "time_ns")) == 0)
        snprintf(text, sizeof text, "the series \"%s\" has no samples", name);
    else if (json_number_value(dropped) > 0)
        snprintf(text, sizeof text, "the series \"%s\" was full, and dropped %s later samples",
                 name, th_number_text(dropped, "").text);
    else
        return;
    th_sheet_paragraph(sheet, "warning: ", text);
}

static void print_timeline_remark(const json_t *timeline, struct th_sheet *sheet) {
    const json_t *processes = json_object_get(timeline, "processes");
    size_t calls = 0;
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *threads = json_object_get(json_array_get(processes, i), "threads");
        for (size_t j = 0; j < json_array_size(threads); j++)
            calls += json_array_size(json_object_get(json_array_get(threads, j), "start_ns"));
    }
    char text[256];
    snprintf(text, sizeof text,
             "The timeline has %s call%s. `tallyho report --format trace` exports a saved one.",
             th_whole_text(calls).text, calls == 1 ? "" : "s");
    if (timeline)
        th_sheet_paragraph(sheet, "", text);
}

static bool footnotes_have_remedy(const struct th_sheet *sheet) {
    const char *text;
    json_t *number;
    json_object_foreach (sheet->footnotes, text, number)
        if (strstr(text, NATIVE_REMEDY))
            return true;
    return false;
}

/* A program's own series withholds nothing, and `stat -r` does not collect it. */
static void explain_mark(const json_t *result, struct th_sheet *sheet) {
#define MARK "under translation, which slows the program. Cycles and rates leave that out"
#define WITHHELD MARK ", and are withheld if they may still be 15% off"
    const char *text = footnotes_have_remedy(sheet) ? WITHHELD : WITHHELD "; " NATIVE_REMEDY;
    if (json_object_get(result, "series") && !json_object_get(result, "counts"))
        text = MARK " by an estimate, which may be far off; TALLYHO_TRANSLATE=never gives native "
                    "figures";
    th_sheet_paragraph(sheet, "* ", text);
}

int th_tables_print(json_t *result, const struct th_profile_options *view, struct th_sheet *sheet) {
    const json_t *series = json_object_get(result, "series");
    const json_t *warnings = json_object_get(result, "warnings");
    print_heading(result, sheet);
    bool has_spread = json_array_size(json_object_get(result, "runs")) > 1;
    print_figures(json_object_get(result, "counts"),
                  has_spread ? json_object_get(result, "statistics") : NULL, false, sheet);
    th_partial_counts_print(json_object_get(result, "counts"), sheet);
    print_figures(json_object_get(result, "metrics"), NULL, true, sheet);
    th_rank_totals_print(result, sheet);
    for (size_t i = 0; i < json_array_size(series); i++)
        print_series(json_array_get(series, i), sheet);
    th_region_tables_print(result, sheet);
    th_size_tables_print(result, sheet);
    print_timeline_remark(json_object_get(result, "timeline"), sheet);
    int status =
        th_benchmark_tables_print(result, sheet) ?: th_profile_tables_print(result, view, sheet);
    th_rank_findings_print(result, sheet);

    if (sheet->has_translation_mark)
        explain_mark(result, sheet);
    th_sheet_print_footnotes(sheet);
    for (size_t i = 0; i < json_array_size(series); i++)
        print_series_remarks(json_array_get(series, i), sheet);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        th_sheet_paragraph(sheet, "warning: ", json_string_value(json_array_get(warnings, i)));
    return status;
}
