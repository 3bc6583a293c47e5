#include "report/benchmarks/names.h"

#include "report/command_text.h"
#include "result/document.h"

#include <stdlib.h>

static void put_value(const json_t *value, FILE *stream) {
    if (json_is_string(value))
        fputs(json_string_value(value), stream);
    else if (!json_is_array(value))
        json_dumpf(value, stream, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    for (size_t i = 0; i < json_array_size(value); i++) {
        fputs(i > 0 ? " " : "", stream);
        put_value(json_array_get(value, i), stream);
    }
}

static void put_settings(const json_t *settings, FILE *stream) {
    json_auto_t *own = json_deep_copy(settings);
    const char *key, *joint = "";
    json_t *value;
    json_object_foreach (own, key, value) {
        if (json_is_false(value) || json_is_null(value))
            continue;
        fprintf(stream, "%s%s%s", joint, key, json_is_true(value) ? "" : "=");
        if (!json_is_true(value))
            put_value(value, stream);
        joint = ", ";
    }
}

static void put_name(const json_t *benchmark, FILE *stream) {
    const json_t *given =
        json_object_get(benchmark, "label") ?: json_object_get(benchmark, "function");
    const json_t *parameters = json_object_get(benchmark, "parameters");
    if (given)
        put_value(given, stream);
    else
        th_put_command(json_object_get(benchmark, "command"), stream);
    if (json_object_size(parameters) > 0) {
        fputs(" (", stream);
        put_settings(parameters, stream);
        fputs(")", stream);
    }
}

json_t *th_benchmark_name(const json_t *benchmark) {
    return th_json_printed(put_name, benchmark);
}

json_t *th_settings_text(const json_t *settings) {
    return th_json_printed(put_settings, settings);
}

json_t *th_setting_text(const json_t *value) {
    return th_json_printed(put_value, value);
}
