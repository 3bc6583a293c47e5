#include "results/names.h"

uint32_t th_names_enter(struct th_names *names, const char *text) {
    const json_t *known = json_object_get(names->indexes, text);
    if (known)
        return (uint32_t)json_integer_value(known);
    names->list = names->list ?: json_array();
    names->indexes = names->indexes ?: json_object();
    uint32_t index = (uint32_t)json_array_size(names->list);
    if (json_array_append_new(names->list, json_string_nocheck(text)) != 0 ||
        json_object_set_new_nocheck(names->indexes, text, json_integer(index)) != 0)
        return NO_ROW;
    return index;
}

const char *th_name(const struct th_names *names, uint32_t index) {
    return json_string_value(json_array_get(names->list, index));
}

void th_names_free(struct th_names *names) {
    json_decref(names->list);
    json_decref(names->indexes);
    *names = (struct th_names){0};
}
