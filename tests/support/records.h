/* Typed records as they would be saved, read back by Jansson. The caller owns each tree. */
#pragma once

#include "bench/runner.h"
#include "result/json_write.h"
#include "support/shell.h"
#include "support/testing.h"

#include <jansson.h>
#include <stdlib.h>

static inline json_t *json_of_record(const struct th_shape *shape, const void *record) {
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    th_json_put_record(shape, record, stream);
    fclose(stream);
    json_t *json = json_loadb(text, length, JSON_REJECT_DUPLICATES, NULL);
    free(text);
    assert_non_null(json);
    return json;
}

/* A result with only "conditions" and any "warnings". */
static inline json_t *described(const tallyho_conditions *conditions) {
    struct th_result result = {0};
    th_result_add_conditions(&result, conditions);
    json_t *json = json_of_record(&th_result_shape, &result);
    th_result_close(&result);
    return json;
}

static inline bool warns_of(const tallyho_conditions *conditions, const char *part) {
    json_auto_t *result = described(conditions);
    const char *warning = json_string_value(at(result, "warnings/0"));
    return warning && strstr(warning, part);
}
