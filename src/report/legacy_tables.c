#include "report/legacy_tables.h"

#include "base/shortage.h"
#include "report/command_text.h"
#include "report/figure_cells.h"
#include "report/numbers.h"
#include "report/profile/tables.h"
#include "report/region_tables.h"
#include "report/series_plots.h"
#include "report/size_tables.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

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
                 name, th_sheet_number(dropped, "").text);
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
             th_sheet_whole(calls).text, calls == 1 ? "" : "s");
    if (timeline)
        th_sheet_paragraph(sheet, "", text);
}

static int print_part(json_t *result, const struct th_report_options *view,
                      enum th_legacy_part part, struct th_sheet *sheet) {
    const json_t *series = json_object_get(result, "series");
    switch (part) {
    case LEGACY_SERIES:
        for (size_t i = 0; i < json_array_size(series); i++) {
            print_series(json_array_get(series, i), sheet);
            print_series_remarks(json_array_get(series, i), sheet);
        }
        return 0;
    case LEGACY_REGIONS:
        th_region_tables_print(result, sheet);
        th_size_tables_print(result, sheet);
        print_timeline_remark(json_object_get(result, "timeline"), sheet);
        return 0;
    case LEGACY_PROFILE:
        return th_profile_tables_print(result, view, sheet);
    default:
        return 0;
    }
}

struct legacy {
    const struct th_result *result;
    struct th_report_options options;
    enum th_legacy_part part;
    bool is_csv;
};

static int run(const struct legacy *legacy, struct th_sheet *sheet) {
    json_auto_t *result = th_record_to_json(&th_result_shape, legacy->result);
    return legacy->is_csv ? th_legacy_csv(result, &legacy->options, legacy->part, sheet->stream)
                          : print_part(result, &legacy->options, legacy->part, sheet);
}

static void draw(const void *legacy, void *sheet) {
    run(legacy, sheet);
}

int th_legacy(struct th_view *view, const struct th_result *result,
              const struct th_report_options *options, enum th_legacy_part part) {
    const void *needs[] = {result->job ?: (void *)result->ranks,
                           result->series.at,
                           result->regions.at ?: (void *)result->timeline,
                           result->benchmarks.at,
                           result->profile,
                           result->ranks};
    struct legacy *legacy;
    if (!needs[part] || view->medium == IN_PAGE || !TH_NEW(&view->arena, legacy))
        return 0;
    *legacy = (struct legacy){result, *options, part, view->medium == IN_CSV};
    TH_APPEND(&view->arena, view->blocks, {BLOCK_LEGACY, .legacy = draw, .legacy_subject = legacy});
    char *text;
    size_t length;
    struct th_sheet trial = {.stream =
                                 part == LEGACY_PROFILE ? th_memory_stream(&text, &length) : NULL};
    if (!trial.stream)
        return 0;
    int status = run(legacy, &trial);
    fclose(trial.stream);
    free(text);
    json_decref(trial.footnotes);
    return status;
}

int th_document_write(json_t *json, FILE *stream, tallyho_format format) {
    struct th_result result = {0};
    th_record_from_json(&result.arena, &th_result_shape, json, &result);
    int status = th_result_write(&result, stream, format);
    th_result_close(&result);
    return status;
}

int th_document_show(json_t *json, FILE *stream, const struct th_report_options *view) {
    struct th_result result = {0};
    th_record_from_json(&result.arena, &th_result_shape, json, &result);
    int status = th_result_show(&result, stream, view);
    th_result_close(&result);
    return status;
}

int th_documents_save(const json_t *list, const char *path, tallyho_format format,
                      const struct th_report_options *view) {
    size_t count = json_array_size(list);
    struct th_result *results = th_needed(calloc(count + 1, sizeof *results));
    if (!results)
        return th_shortage_check();
    for (size_t i = 0; i < count; i++)
        th_record_from_json(&results[i].arena, &th_result_shape, json_array_get(list, i),
                            &results[i]);
    int status = th_results_save(results, count, path, format, view);
    for (size_t i = 0; i < count; i++)
        th_result_close(&results[i]);
    free(results);
    return status;
}

int th_document_save(json_t *result, const char *path, tallyho_format format) {
    json_auto_t *results = json_pack("[O]", result);
    return th_documents_save(results, path, format, NULL);
}
