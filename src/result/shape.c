#include "result/shape.h"

#include "base/error.h"
#include "result/document.h"
#include "result/fields.h"
#include "result/timeline/check.h"

#include <math.h>
#include <string.h>

/* Where a value is, for the message. */
struct path {
    const struct path *above;
    const char *key; /* NULL in a list */
    size_t index;
};

static void spell(const struct path *path, char *text, size_t size) {
    if (path->above)
        spell(path->above, text, size);
    size_t used = strlen(text);
    if (path->key)
        snprintf(text + used, size - used, "%s%s", used ? "." : "", path->key);
    else
        snprintf(text + used, size - used, "[%zu]", path->index);
}

static int fail_at(const struct path *path, const char *fault) {
    char text[256] = "";
    spell(path, text, sizeof text);
    return FAIL(EBADMSG, "it is damaged: %s %s", text, fault);
}

static int check_fields(json_t *object, const struct th_field *fields, const struct path *above);

/* Some tools write a large whole number as a real. */
static bool is_whole(const json_t *value) {
    double real = json_real_value(value);
    if (json_is_integer(value))
        return json_integer_value(value) >= 0;
    return json_is_real(value) && real >= 0 && real < 0x1p64 && real == floor(real);
}

static int check_value(json_t *value, const struct th_field *field, const struct path *path) {
    if (field->type == WHOLE || field->type == WHOLE_OR_NULL)
        return is_whole(value) || (field->type == WHOLE_OR_NULL && json_is_null(value))
                   ? 0
                   : fail_at(path, "is not a whole number of 0 or more");
    if (field->type == FLAG)
        return json_is_boolean(value) ? 0 : fail_at(path, "is not true or false");
    if (field->type == TEXT)
        return json_is_string(value) ? 0 : fail_at(path, "is not text");
    if (field->type == OBJECT)
        return json_is_object(value) ? check_fields(value, field->fields, path)
                                     : fail_at(path, "is not an object");
    if ((field->type == AMOUNT_OR_NULL && json_is_null(value)) ||
        (json_is_number(value) && json_number_value(value) >= 0))
        return 0;
    return fail_at(path, "is not a number of 0 or more");
}

static int check_field(json_t *value, const struct th_field *field, const struct path *path) {
    if (!value)
        return field->is_required ? fail_at(path, "is missing") : 0;
    if (field->container == ONE)
        return check_value(value, field, path);
    if (field->container == LIST ? !json_is_array(value) : !json_is_object(value))
        return fail_at(path, field->container == LIST ? "is not a list" : "is not an object");
    int status = 0;
    for (size_t i = 0; status == 0 && i < json_array_size(value); i++)
        status = check_value(json_array_get(value, i), field, &(struct path){path, NULL, i});
    for (void *at = json_object_iter(value); status == 0 && at;
         at = json_object_iter_next(value, at))
        status = check_value(json_object_iter_value(at), field,
                             &(struct path){path, json_object_iter_key(at), 0});
    return status;
}

static int check_fields(json_t *object, const struct th_field *fields, const struct path *above) {
    int status = 0;
    for (const struct th_field *field = fields; status == 0 && field && field->key; field++)
        status = check_field(json_object_get(object, field->key), field,
                             &(struct path){above, field->key, 0});
    return status;
}

/* A column that had lost a value would show the later ones against the wrong times. */
static int check_lengths(const json_t *samples, const char *key, const struct path *above) {
    const char *name;
    json_t *figures;
    json_object_foreach (json_object_get(samples, key), name, figures)
        if (json_array_size(json_object_get(figures, "values")) !=
            json_array_size(json_object_get(samples, "time_ns")))
            return fail_at(&(struct path){&(struct path){above, key, 0}, name, 0},
                           "does not have one value for each time");
    return 0;
}

static int check_histograms(const json_t *regions) {
    for (size_t i = 0; i < json_array_size(regions); i++) {
        const json_t *histogram = json_object_get(json_array_get(regions, i), "call_histogram");
        size_t bins = json_array_size(json_object_get(histogram, "calls"));
        struct path list = {NULL, "regions", 0}, row = {&list, NULL, i};
        if (histogram && json_array_size(json_object_get(histogram, "edges_ns")) != bins + 1)
            return fail_at(&(struct path){&row, "call_histogram", 0},
                           "does not have one more edge than it has bins");
        if (bins > WIDEST_PLOT)
            return fail_at(&(struct path){&row, "call_histogram", 0}, "has too many bins");
    }
    return 0;
}

int th_result_check_shape(json_t *result) {
    int status = check_fields(result, th_result_fields, NULL);
    status = status ?: check_histograms(json_object_get(result, "regions"));
    status = status ?: th_timeline_check(json_object_get(result, "timeline"));
    const json_t *all = json_object_get(result, "series");
    for (size_t i = 0; status == 0 && i < json_array_size(all); i++) {
        struct path list = {NULL, "series", 0}, path = {&list, NULL, i};
        status = check_lengths(json_array_get(all, i), "counts", &path)
                     ?: check_lengths(json_array_get(all, i), "metrics", &path);
    }
    return status;
}
