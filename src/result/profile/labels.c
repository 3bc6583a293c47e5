#include "result/profile/labels.h"

#include "base/error.h"
#include "result/document.h"

#include <inttypes.h>
#include <stdlib.h>

/* Functions that give only their module's name share a module by that name. */
static int name_modules(struct th_profile_data *data) {
    struct th_strings names = {0};
    uint32_t first = data->module_count, index = 0;
    for (uint32_t i = 0; index != NO_ROW && i < data->function_count; i++) {
        struct th_function_row *function = &data->functions[i];
        if (function->module != NO_ROW ||
            (index = th_strings_enter(&names, function->module_name)) == NO_ROW)
            continue;
        function->module = first + index;
        data->modules[function->module] = (struct th_module_row){function->module_name, ""};
        data->module_count = MAX(data->module_count, function->module + 1);
    }
    th_strings_free(&names);
    return index == NO_ROW ? FAIL_MEMORY() : 0;
}

static const char *name_of(const struct th_function_row *function) {
    const char *name = function->json ? th_json_get_text(function->json, "name") : "[unlisted]";
    return *name ? name : "[unnamed]";
}

/* What a label has besides the name. */
enum detail { NAME_ALONE, WITH_MODULE, WITH_ADDRESS, WITH_INDEX, DETAILS };

static json_t *spell_label(const struct th_function_row *function, uint32_t index,
                           enum detail detail) {
    const char *name = name_of(function), *module = function->module_name;
    switch (detail) {
    case NAME_ALONE:
        return json_string_nocheck(name);
    case WITH_MODULE:
        return json_sprintf("%s [%s]", name, module);
    case WITH_ADDRESS:
        return json_sprintf("%s [%s+0x%" PRIx64 "]", name, module, function->address);
    default:
        return json_sprintf("%s [%s #%u]", name, module, index);
    }
}

/* Gives this much detail to the functions that so far share a label. */
static int add_detail(struct th_profile_data *data, enum detail detail) {
    uint32_t *uses = calloc(json_array_size(data->labels.list) + 1, sizeof *uses);
    bool has_failed = !uses;
    for (uint32_t i = 0; uses && i < data->function_count; i++)
        uses[data->functions[i].label]++;
    for (uint32_t i = 0; !has_failed && i < data->function_count; i++) {
        struct th_function_row *function = &data->functions[i];
        if (detail > NAME_ALONE && uses[function->label] == 1)
            continue;
        json_auto_t *label = spell_label(function, i, detail);
        function->label =
            label ? th_strings_enter(&data->labels, json_string_value(label)) : NO_ROW;
        has_failed = function->label == NO_ROW;
    }
    free(uses);
    return has_failed ? FAIL_MEMORY() : 0;
}

/* Other tools merge functions by name, so no two get the same label. */
int th_profile_label_functions(struct th_profile_data *data) {
    int status = name_modules(data);
    for (enum detail detail = NAME_ALONE; status == 0 && detail < DETAILS; detail++)
        status = add_detail(data, detail);
    return status;
}
