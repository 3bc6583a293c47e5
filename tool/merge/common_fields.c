#include "merge/common_fields.h"

json_t *th_pick_fields(const json_t *object, const char *const *keys) {
    json_t *picked = json_object();
    for (; *keys; keys++)
        json_object_set(picked, *keys, json_object_get(object, *keys));
    return picked;
}

void th_keep_common(json_t **common, const json_t *object, const char *const *keys) {
    if (!*common)
        *common = th_pick_fields(object, keys);
    for (; *keys; keys++)
        if (!json_equal(json_object_get(*common, *keys), json_object_get(object, *keys)))
            json_object_del(*common, *keys);
}
