#include "results/profile_labels.h"

#include "base/error.h"
#include "results/document.h"

#include <inttypes.h>
#include <stdlib.h>

/* Functions that give only their module's name share a module by that name. */
static int name_modules(struct th_profile_data *data) {
    struct th_names names = {0};
    uint32_t first = data->module_count, index = 0;
    for (uint32_t i = 0; index != NO_ROW && i < data->function_count; i++) {
        struct th_function_row *function = &data->functions[i];
        if (function->module != NO_ROW ||
            (index = th_names_enter(&names, function->module_name)) == NO_ROW)
            continue;
        function->module = first + index;
        data->modules[function->module] = (struct th_module_row){function->module_name, ""};
        data->module_count = MAX(data->module_count, function->module + 1);
    }
    th_names_free(&names);
    return index == NO_ROW ? FAIL_MEMORY() : 0;
}

static const char *name_of(const struct th_function_row *function) {
    const char *name = function->json ? th_json_get_text(function->json, "name") : "[unlisted]";
    return *name ? name : "[unnamed]";
}

/* Other tools merge functions by name, so no two get the same label. */
static uint32_t label_namesake(struct th_profile_data *data, uint32_t index) {
    const struct th_function_row *function = &data->functions[index];
    const char *name = name_of(function);
    json_auto_t *label =
        json_object_get(function->json, "address")
            ? json_sprintf("%s [%s+0x%" PRIx64 "]", name, function->module_name, function->address)
            : json_sprintf("%s [%s]", name, function->module_name);
    if (label && json_object_get(data->labels.indexes, json_string_value(label))) {
        json_decref(label);
        label = json_sprintf("%s [%s #%u]", name, function->module_name, index);
    }
    return label ? th_names_enter(&data->labels, json_string_value(label)) : NO_ROW;
}

static int label_functions(struct th_profile_data *data) {
    uint32_t *uses = calloc((size_t)data->function_count + 1, sizeof *uses),
             label = uses ? 0 : NO_ROW;
    for (uint32_t i = 0; label != NO_ROW && i < data->function_count; i++) {
        label = th_names_enter(&data->labels, name_of(&data->functions[i]));
        data->functions[i].label = label;
        if (label != NO_ROW)
            uses[label]++;
    }
    for (uint32_t i = 0; label != NO_ROW && i < data->function_count; i++)
        if (uses[data->functions[i].label] > 1)
            label = data->functions[i].label = label_namesake(data, i);
    free(uses);
    return label == NO_ROW ? FAIL_MEMORY() : 0;
}

int th_profile_label_functions(struct th_profile_data *data) {
    return name_modules(data) ?: label_functions(data);
}
