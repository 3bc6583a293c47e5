#include "result/profile/strings.h"

uint32_t th_strings_enter(struct th_strings *strings, const char *text) {
    const json_t *known = json_object_get(strings->indexes, text);
    if (known)
        return (uint32_t)json_integer_value(known);
    strings->list = strings->list ?: json_array();
    strings->indexes = strings->indexes ?: json_object();
    uint32_t index = (uint32_t)json_array_size(strings->list);
    if (json_array_append_new(strings->list, json_string_nocheck(text)) != 0 ||
        json_object_set_new_nocheck(strings->indexes, text, json_integer(index)) != 0)
        return NO_ROW;
    return index;
}

const char *th_string_at(const struct th_strings *strings, uint32_t index) {
    return json_string_value(json_array_get(strings->list, index));
}

void th_strings_free(struct th_strings *strings) {
    json_decref(strings->list);
    json_decref(strings->indexes);
    *strings = (struct th_strings){0};
}
