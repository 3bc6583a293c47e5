#include "report/legacy_tables.h"

#include "base/shortage.h"
#include "result/document.h"

#include <stdlib.h>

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
