#include "result/json_text.h"

#include "base/error.h"
#include "base/shortage.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

#define FLAGS (JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

static int put_indented(const char *text, size_t length, void *stream) {
    for (size_t i = 0; i < length; i++) {
        fputc_unlocked(text[i], stream);
        if (text[i] == '\n')
            fputs_unlocked("  ", stream);
    }
    return 0;
}

/* A stack tree has millions of these, and Jansson takes ten times as long over each. */
static void put_whole(uint64_t number, FILE *stream) {
    char digits[20], *start = digits + sizeof digits;
    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    fwrite_unlocked(start, 1, (size_t)(digits + sizeof digits - start), stream);
}

static void put_compact(const json_t *value, FILE *stream) {
    if (json_is_integer(value) && json_integer_value(value) >= 0)
        put_whole((uint64_t)json_integer_value(value), stream);
    else
        json_dumpf(value, stream, FLAGS);
}

/* A line for each object or text, while numbers run on. */
static void put_list(const json_t *list, int indent, FILE *stream) {
    bool has_lines =
        json_is_object(json_array_get(list, 0)) || json_is_string(json_array_get(list, 0));
    fputc('[', stream);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (i > 0)
            fputc_unlocked(',', stream);
        if (has_lines)
            fprintf(stream, "\n%*s", indent + 2, "");
        put_compact(json_array_get(list, i), stream);
    }
    if (has_lines)
        fprintf(stream, "\n%*s", indent, "");
    fputc(']', stream);
}

/* The profile and the timeline are written more tightly than the rest, since they may have a
 * million rows. */
static void put_object(json_t *object, int indent, FILE *stream) {
    const char *key, *joint = "";
    json_t *value;
    fputc('{', stream);
    json_object_foreach (object, key, value) {
        json_auto_t *name = json_string_nocheck(key);
        fprintf(stream, "%s\n%*s", joint, indent + 2, "");
        put_compact(name, stream);
        fputs(": ", stream);
        joint = ",";
        if (indent == 0 && strcmp(key, "profile") != 0 && strcmp(key, "timeline") != 0)
            json_dump_callback(value, put_indented, stream, FLAGS | JSON_INDENT(2));
        else if (json_is_object(value))
            put_object(value, indent + 2, stream);
        else if (json_is_array(value))
            put_list(value, indent + 2, stream);
        else
            put_compact(value, stream);
    }
    fprintf(stream, "\n%*s}", indent, "");
}

void th_json_print(json_t *result, FILE *stream) {
    put_object(result, 0, stream);
    fputc('\n', stream);
}

static int print_to_text(json_t *result, char **text, size_t *length) {
    free(*text);
    *text = NULL;
    FILE *stream = result ? th_memory_stream(text, length) : NULL;
    if (!stream)
        return FAIL_MEMORY();
    th_json_print(result, stream);
    return fclose(stream) != 0 ? FAIL_MEMORY() : 0;
}

/* The copy of the member that has taken its place, or NULL. */
static json_t *own_member(json_t *object, const char *key) {
    json_t *copy = json_copy(json_object_get(object, key));
    return json_object_set_new(object, key, copy) == 0 ? copy : NULL;
}

int th_json_fit(json_t *result, size_t limit, char **text, size_t *length) {
    static const char *const lists[] = {"stacks", "addresses", "lines"};
    json_auto_t *copy = json_copy(result);
    json_t *profile = own_member(copy, "profile");
    own_member(copy, "warnings");
    *text = NULL;
    int status = print_to_text(copy, text, length);
    for (size_t i = 0; status == 0 && *length > limit && i < LENGTH(lists); i++) {
        if (json_object_del(profile, lists[i]) != 0)
            continue;
        th_result_warn(copy,
                       "the profile's %s were left out, to keep the result within %zu MiB; "
                       "a larger `--period` gives fewer",
                       lists[i], limit >> 20);
        status = print_to_text(copy, text, length);
    }
    if (status == 0 && *length > limit)
        return FAIL(EFBIG,
                    "the result would be larger than the limit of %zu MiB for reading it back",
                    limit >> 20);
    return status;
}
