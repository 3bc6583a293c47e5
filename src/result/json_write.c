#include "result/json_write.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "base/text.h"
#include "result/result.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

/* ---- Values ---- */

static uint32_t code_point(const unsigned char *at, size_t length) {
    uint32_t point = length == 1 ? *at : *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++)
        point = point << 6 | (at[i] & 0x3fU);
    return point;
}

/* Returns the bytes that it took. */
static size_t put_escape(const char *text, FILE *stream) {
    static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    size_t length = th_utf8_length(text);
    uint32_t point = code_point((const unsigned char *)text, length ?: 1);
    if (length == 0)
        fprintf(stream, "\\\\x%02x", point);
    else if (strchr(special, *text))
        fprintf(stream, "\\%c", letters[strchr(special, *text) - special]);
    else if (point < 0x10000)
        fprintf(stream, "\\u%04X", point);
    else
        fprintf(stream, "\\u%04X\\u%04X", 0xd7c0 + (point >> 10), 0xdc00 + (point & 0x3ff));
    return length ?: 1;
}

void th_json_put_text(const char *text, FILE *stream) {
    putc_unlocked('"', stream);
    while (*text) {
        if (*text >= ' ' && *text <= '~' && *text != '"' && *text != '\\')
            putc_unlocked(*text++, stream);
        else
            text += put_escape(text, stream);
    }
    putc_unlocked('"', stream);
}

/* A result may have millions of these, and fprintf() takes five times as long over each. */
static void put_whole(uint64_t number, FILE *stream) {
    char digits[20], *start = digits + sizeof digits;
    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    while (start < digits + sizeof digits)
        putc_unlocked(*start++, stream);
}

static void put_address(uint64_t address, FILE *stream) {
    putc_unlocked('"', stream);
    putc_unlocked('0', stream);
    putc_unlocked('x', stream);
    for (int shift = (63 - __builtin_clzll(address | 1)) / 4 * 4; shift >= 0; shift -= 4)
        putc_unlocked("0123456789abcdef"[address >> shift & 15], stream);
    putc_unlocked('"', stream);
}

/* Many readers refuse an integer of 2^63 or more, so that is written as a real. */
void th_json_put_number(struct th_number number, FILE *stream) {
    if (!th_is_known(number)) {
        fputs_unlocked("null", stream);
    } else if (number.kind == NUMBER_WHOLE && number.whole <= INT64_MAX) {
        put_whole(number.whole, stream);
    } else {
        char text[32];
        snprintf(text, sizeof text, "%.15g", th_real_of(number));
        fputs_unlocked(text, stream);
        fputs_unlocked(strpbrk(text, ".e") ? "" : ".0", stream);
    }
}

/* ---- Records and lists ---- */

/* An object or a list that is being written. */
struct nest {
    FILE *stream;
    int depth; /* of its members' lines; or 0 if it is on one line */
    bool is_empty;
};

static void start_line(int depth, FILE *stream) {
    putc_unlocked('\n', stream);
    for (int i = 0; i < 2 * depth; i++)
        putc_unlocked(' ', stream);
}

static struct nest open_nest(const struct nest *outer, char bracket, bool is_one_line) {
    putc_unlocked(bracket, outer->stream);
    return (struct nest){outer->stream, is_one_line || !outer->depth ? 0 : outer->depth + 1, true};
}

/* `key` may be NULL. */
static void start_member(struct nest *nest, const char *key) {
    if (!nest->is_empty)
        fputs_unlocked(nest->depth ? "," : ", ", nest->stream);
    if (nest->depth)
        start_line(nest->depth - 1, nest->stream);
    nest->is_empty = false;
    if (key) {
        th_json_put_text(key, nest->stream);
        fputs_unlocked(": ", nest->stream);
    }
}

static void close_nest(const struct nest *nest, char bracket) {
    if (nest->depth && !nest->is_empty)
        start_line(nest->depth - 2, nest->stream);
    putc_unlocked(bracket, nest->stream);
}

static void put_record(const struct nest *outer, const struct th_shape *shape, const void *record);

static void put_value(const struct nest *nest, const struct th_field *field, const void *value) {
    FILE *stream = nest->stream;
    switch (field->type) {
    case TYPE_TEXT:
        th_json_put_text(*(const char *const *)value ?: "", stream);
        break;
    case TYPE_WHOLE:
        th_json_put_number(th_whole(*(const uint64_t *)value), stream);
        break;
    case TYPE_NUMBER:
        if (field->rules & ADDRESS)
            put_address(th_whole_of(*(const struct th_number *)value), stream);
        else
            th_json_put_number(*(const struct th_number *)value, stream);
        break;
    case TYPE_BOOL:
        fputs_unlocked(*(const bool *)value ? "true" : "false", stream);
        break;
    case TYPE_FLAG:
        fputs_unlocked(((const struct th_flag *)value)->is_true ? "true" : "false", stream);
        break;
    case TYPE_SOURCE:
        th_json_put_text(th_origin_name(*(const enum th_origin *)value), stream);
        break;
    case TYPE_RECORD:
        put_record(nest, field->shape, value);
    }
}

/* A line for each record or text, while numbers run on. */
static void put_list(const struct nest *outer, const struct th_field *field,
                     const struct th_any_list *list) {
    bool is_map = field->container == HOLDS_MAP;
    bool is_of_numbers = field->type == TYPE_WHOLE || field->type == TYPE_NUMBER;
    struct nest nest = open_nest(outer, is_map ? '{' : '[', is_of_numbers);
    for (size_t i = 0, bytes = th_item_bytes(field); i < list->count; i++) {
        const void *item = (const char *)list->at + i * bytes;
        if (is_of_numbers)
            fputs_unlocked(i > 0 ? "," : "", nest.stream);
        else
            start_member(&nest, is_map ? *(const char *const *)item : NULL);
        put_value(&nest, field, th_item_value(item, field));
    }
    close_nest(&nest, is_map ? '}' : ']');
}

static void put_members(struct nest *nest, const struct th_shape *shape, const void *record) {
    assert(record);
    if (shape->base)
        put_members(nest, shape->base, *(const void *const *)record);
    for (const struct th_field *field = shape->fields; field->key; field++) {
        const void *member = th_member(record, field);
        if (!(field->rules & REQUIRED) && !th_field_is_present(record, field))
            continue;
        start_member(nest, field->key);
        if (field->container != HOLDS_ONE)
            put_list(nest, field, member);
        else
            put_value(nest, field, field->type == TYPE_RECORD ? *(void *const *)member : member);
    }
    for (const struct th_unknown *member = *th_unknown_of(record, shape); member;
         member = member->next) {
        start_member(nest, NULL);
        fputs_unlocked(member->json, nest->stream);
    }
}

static void put_record(const struct nest *outer, const struct th_shape *shape, const void *record) {
    struct nest nest = open_nest(outer, '{', shape->is_one_line);
    put_members(&nest, shape, record);
    close_nest(&nest, '}');
}

void th_json_put_record(const struct th_shape *shape, const void *record, FILE *stream) {
    put_record(&(struct nest){stream, 1, true}, shape, record);
}

/* ---- Documents ---- */

struct document {
    const struct th_shape *shape;
    const void *record;
};

static void print_document(const void *subject, FILE *stream) {
    const struct document *document = subject;
    th_json_put_record(document->shape, document->record, stream);
    putc_unlocked('\n', stream);
}

int th_json_write(const struct th_shape *shape, const void *record, const char *path,
                  FILE *stream) {
    return th_output_print(path, stream, print_document, &(struct document){shape, record});
}

/* Takes out the list that a profile can best do without, and names it; or gives NULL. */
static const char *shed_list(struct th_profile *profile) {
    if (profile->stacks) {
        profile->stacks = NULL;
        return "stacks";
    }
    if (profile->addresses.at) {
        memset(&profile->addresses, 0, sizeof profile->addresses);
        memset(&profile->calls, 0, sizeof profile->calls);
        return profile->events.at ? "addresses and calls" : "addresses";
    }
    if (profile->lines.at) {
        memset(&profile->lines, 0, sizeof profile->lines);
        return "lines";
    }
    return NULL;
}

static size_t measure(const struct th_result *result) {
    return th_output_measure(print_document, &(struct document){&th_result_shape, result});
}

/* Most of an exact profile is rows of numbers, whose size has a bound that needs no writing. */
static bool surely_fits(const struct th_result *result, size_t limit) {
    enum { ROW_BYTES = 200, NUMBER_BYTES = 25, ESCAPE_BYTES = 6 };
    if (!result->profile || !result->profile->events.at)
        return false;
    struct th_profile profile = *result->profile;
    struct th_result rest = *result;
    size_t bytes = ((size_t)profile.addresses.count + 2 * (size_t)profile.calls.count) *
                   (ROW_BYTES + (size_t)profile.events.count * NUMBER_BYTES);
    FOR_EACH (line, profile.lines) {
        bytes += ROW_BYTES + ESCAPE_BYTES * strlen(line->inlined ?: "");
        FOR_EACH (count, line->counts)
            bytes += ROW_BYTES + ESCAPE_BYTES * strlen(count->name);
    }
    profile.addresses.count = profile.calls.count = profile.lines.count = 0;
    rest.profile = &profile;
    return bytes < limit && measure(&rest) <= limit - bytes;
}

int th_json_fit(struct th_result *result, size_t limit) {
    while (!surely_fits(result, limit) && measure(result) > limit) {
        const char *list = result->profile ? shed_list(result->profile) : NULL;
        if (!list)
            return FAIL(EFBIG,
                        "the result would be larger than the limit of %zu MiB for reading it back",
                        limit >> 20);
        th_result_warn(result,
                       "the profile's %s were left out, to keep the result within %zu MiB; %s",
                       list, limit >> 20,
                       result->profile->events.at ? "fewer events or a `--toggle` make it smaller"
                                                  : "a larger `--period` gives fewer");
    }
    return th_shortage_check();
}
