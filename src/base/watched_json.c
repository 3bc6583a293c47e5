/* A name in parentheses is Jansson's own function, and not our macro. */
#include "base/watched_json.h"

#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_utf8(const char *text, size_t length) {
    for (size_t at = 0, step; at < length; at += step)
        if (!(step = th_utf8_length(text + at)) || step > length - at)
            return false;
    return true;
}

static int watch_status(int status, bool has_good_arguments) {
    if (status != 0 && has_good_arguments)
        th_shortage_note(ENOMEM);
    return status;
}

json_t *th_watch_real(double number) {
    return isfinite(number) ? th_needed((json_real)(number)) : NULL;
}

json_t *th_watch_stringn(const char *text, size_t length) {
    return text && is_utf8(text, length) ? json_stringn_nocheck(text, length) : NULL;
}

json_t *th_watch_string(const char *text) {
    return text ? th_watch_stringn(text, strlen(text)) : NULL;
}

json_t *th_watch_vsprintf(const char *format, va_list values) {
    char *text;
    int length = vasprintf(&text, format, values);
    if (length < 0)
        return th_needed(NULL);
    json_t *string = th_watch_stringn(text, (size_t)length);
    free(text);
    return string;
}

json_t *th_watch_sprintf(const char *format, ...) {
    va_list values;
    va_start(values, format);
    json_t *string = th_watch_vsprintf(format, values);
    va_end(values);
    return string;
}

/* When Jansson cannot allocate a string or a container, it gives no error, or one about the value
 * that is then missing. With "s*" it leaves the string out unnoticed, so use "o*". */
json_t *th_watch_pack(const char *format, ...) {
    json_error_t error;
    va_list values;
    va_start(values, format);
    json_t *value = json_vpack_ex(&error, 0, format, values);
    va_end(values);
    if (!value && (!*error.text || json_error_code(&error) == json_error_out_of_memory ||
                   strcmp(error.text, "NULL object value") == 0))
        th_shortage_note(ENOMEM);
    return value;
}

/* Jansson's copies may skip the members that they have no memory for. */
json_t *th_watch_copy(json_t *value) {
    json_t *copy = value ? th_needed((json_copy)(value)) : NULL;
    if (json_object_size(copy) + json_array_size(copy) <
        json_object_size(value) + json_array_size(value))
        th_shortage_note(ENOMEM);
    return copy;
}

json_t *th_watch_deep_copy(const json_t *value) {
    json_t *copy = (json_deep_copy)(value);
    if (value && !json_equal(copy, value))
        th_shortage_note(ENOMEM);
    return copy;
}

int th_watch_set_nocheck(json_t *object, const char *key, json_t *value) {
    bool has_good_arguments = json_is_object(object) && key && value;
    return watch_status((json_object_set_new_nocheck)(object, key, value), has_good_arguments);
}

int th_watch_set(json_t *object, const char *key, json_t *value) {
    return th_watch_set_nocheck(object, key && is_utf8(key, strlen(key)) ? key : NULL, value);
}

int th_watch_update(int (*update)(json_t *, json_t *), json_t *target, json_t *other) {
    bool has_good_arguments = target && other && json_typeof(target) == json_typeof(other);
    return watch_status(update(target, other), has_good_arguments);
}

/* Jansson's own reports no failure. */
int th_watch_update_missing(json_t *object, json_t *other) {
    const char *key;
    json_t *value;
    json_object_foreach (other, key, value)
        if (!json_object_get(object, key) && json_object_set_nocheck(object, key, value) != 0)
            return -1;
    return 0;
}

int th_watch_append(json_t *array, json_t *value) {
    bool has_good_arguments = json_is_array(array) && value;
    return watch_status((json_array_append_new)(array, value), has_good_arguments);
}

int th_watch_insert(json_t *array, size_t index, json_t *value) {
    bool has_good_arguments = json_is_array(array) && value && index <= json_array_size(array);
    return watch_status((json_array_insert_new)(array, index, value), has_good_arguments);
}

/* Text goes only to memory streams, which take all of it. */
int th_watch_dump(const json_t *value, json_dump_callback_t put, void *context, size_t flags) {
    return watch_status((json_dump_callback)(value, put, context, flags), value != NULL);
}

int th_watch_dumpf(const json_t *value, FILE *stream, size_t flags) {
    return watch_status((json_dumpf)(value, stream, flags), value != NULL);
}

/* Jansson's own may drop part of a key, and its text is from the program's allocator. */
char *th_watch_dumps(const json_t *value, size_t flags) {
    char *text;
    size_t length;
    FILE *stream = th_memory_stream(&text, &length);
    if (!stream)
        return NULL;
    int status = th_watch_dumpf(value, stream, flags);
    if (fclose(stream) == 0 && status == 0)
        return text;
    free(text);
    return NULL;
}
