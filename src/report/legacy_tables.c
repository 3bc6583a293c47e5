#include "report/legacy_tables.h"

#include "base/shortage.h"
#include "report/command_text.h"
#include "report/figure_cells.h"
#include "report/numbers.h"
#include "report/profile/tables.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

static int print_part(json_t *result, const struct th_report_options *view,
                      enum th_legacy_part part, struct th_sheet *sheet) {
    switch (part) {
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
