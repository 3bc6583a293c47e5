#include "script_data.h"

#include "base/error.h"
#include "result/document.h"

#define LARGEST_EXACT ((json_int_t)1 << 53)

/* Only a '<' can end the element, or open a comment that hides its end. */
static int put_escaped(const char *text, size_t length, void *stream) {
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '<')
            fputs_unlocked("\\u003c", stream);
        else
            fputc_unlocked(text[i], stream);
    }
    return 0;
}

static int put_scalar(const json_t *value, FILE *stream) {
    return json_dump_callback(value, put_escaped, stream, JSON_ENCODE_ANY) == 0 ? 0 : FAIL_MEMORY();
}

static int put_text(const char *text, FILE *stream) {
    json_auto_t *visible = th_json_visible(text);
    return put_scalar(visible, stream);
}

static int put_list(const json_t *list, FILE *stream) {
    int status = 0;
    fputc_unlocked('[', stream);
    for (size_t i = 0; status == 0 && i < json_array_size(list); i++) {
        fputs_unlocked(i > 0 ? "," : "", stream);
        status = script_data_print(json_array_get(list, i), stream);
    }
    fputc_unlocked(']', stream);
    return status;
}

static int put_object(json_t *object, FILE *stream) {
    int status = 0;
    const char *joint = "";
    fputc_unlocked('{', stream);
    for (void *at = json_object_iter(object); status == 0 && at;
         at = json_object_iter_next(object, at), joint = ",") {
        fputs_unlocked(joint, stream);
        status = put_text(json_object_iter_key(at), stream);
        fputc_unlocked(':', stream);
        status = status ?: script_data_print(json_object_iter_value(at), stream);
    }
    fputc_unlocked('}', stream);
    return status;
}

int script_data_print(json_t *value, FILE *stream) {
    if (json_is_object(value))
        return put_object(value, stream);
    if (json_is_array(value))
        return put_list(value, stream);
    if (json_is_string(value))
        return put_text(json_string_value(value), stream);
    if (!json_is_integer(value))
        return put_scalar(value, stream);
    json_int_t whole = json_integer_value(value);
    fprintf(stream, whole > LARGEST_EXACT || whole < -LARGEST_EXACT ? "\"%lld\"" : "%lld", whole);
    return 0;
}
