#include "bench/merge.h"

#include "result/document.h"

#include <string.h>

/* The program may have asked for events of its own. */
static bool is_of_pass(const struct th_pass *pass, const char *event, const json_t *figure) {
    const char *source = th_json_get_text(figure, "source");
    if (pass->kind == PASS_TRANSLATED && (strcmp(source, th_origin_name(ORIGIN_TRANSLATED)) == 0 ||
                                          strcmp(source, th_origin_name(ORIGIN_MODELLED)) == 0))
        return !th_json_is_under_translation(figure);
    for (size_t i = 0; i < pass->events.count; i++)
        if (strcmp(pass->events.each[i].name, event) == 0)
            return true;
    return false;
}

void th_pass_merge_region(const struct th_pass *pass, json_t *region, const json_t *other) {
    static const char *const keys[] = {"counts", "exclusive", "metrics"};
    for (const char *const *key = keys; region && key < keys + LENGTH(keys); key++) {
        const char *name;
        json_t *figure;
        json_object_foreach (json_object_get(other, *key), name, figure) {
            if (!is_of_pass(pass, name, figure))
                continue;
            if (!json_object_get(region, *key))
                json_object_set_new(region, *key, json_object());
            json_object_set(json_object_get(region, *key), name, figure);
        }
    }
}

void th_pass_merge_regions(const struct th_pass *pass, json_t *regions, const json_t *others) {
    json_auto_t *by_name = json_object();
    for (size_t i = 0; i < json_array_size(others); i++)
        json_object_set(by_name, th_json_get_text(json_array_get(others, i), "name"),
                        json_array_get(others, i));
    for (size_t i = 0; i < json_array_size(regions); i++) {
        json_t *region = json_array_get(regions, i);
        th_pass_merge_region(pass, region,
                             json_object_get(by_name, th_json_get_text(region, "name")));
    }
}
