#include "profile/pprof.h"

#include "base/error.h"
#include "base/library.h"
#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

/* ---- Compressing ----
 * zlib is loaded on first use. */

#define EACH(DO) DO(deflateInit2_) DO(deflate) DO(deflateEnd)

struct gzip {
    struct {
        EACH(LIBRARY_MEMBER)
    } zlib;
    z_stream state;
    FILE *into;
};

static void compress_input(struct gzip *gzip, int flush) {
    unsigned char output[16384];
    do {
        gzip->state.next_out = output;
        gzip->state.avail_out = sizeof output;
        gzip->zlib.deflate(&gzip->state, flush);
        fwrite(output, 1, sizeof output - gzip->state.avail_out, gzip->into);
    } while (gzip->state.avail_out == 0);
}

static ssize_t write_bytes(void *cookie, const char *bytes, size_t length) {
    struct gzip *gzip = cookie;
    length = MIN(length, INT_MAX);
    gzip->state.next_in = (const unsigned char *)bytes;
    gzip->state.avail_in = (unsigned)length;
    compress_input(gzip, Z_NO_FLUSH);
    return (ssize_t)length;
}

static int finish(void *cookie) {
    struct gzip *gzip = cookie;
    compress_input(gzip, Z_FINISH);
    gzip->zlib.deflateEnd(&gzip->state);
    free(gzip);
    return 0;
}

/* What is written to *stream goes into `into` as a gzip file, which closing *stream completes. */
static int open_gzip(FILE *into, FILE **stream) {
    enum { WITH_GZIP_HEADER = 16, MEMORY_LEVEL = 8 };
    struct gzip *gzip = calloc(1, sizeof *gzip);
    if (!gzip)
        return FAIL_MEMORY();
    gzip->into = into;
    int status = th_library_load("libz.so.1", "zlib1g", EACH(LIBRARY_NAME), &gzip->zlib);
    if (status == 0 &&
        gzip->zlib.deflateInit2_(&gzip->state, Z_BEST_SPEED, Z_DEFLATED,
                                 MAX_WBITS + WITH_GZIP_HEADER, MEMORY_LEVEL, Z_DEFAULT_STRATEGY,
                                 ZLIB_VERSION, sizeof(z_stream)) != Z_OK)
        status = FAIL_MEMORY();
    if (status < 0) {
        free(gzip);
        return status;
    }
    *stream =
        fopencookie(gzip, "w", (cookie_io_functions_t){.write = write_bytes, .close = finish});
    if (!*stream)
        finish(gzip);
    return *stream ? 0 : FAIL_MEMORY();
}

/* ---- The protocol buffer ----
 * The fields' names and numbers are profile.proto's. */

// clang-format off
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
       PROFILE_STRING_TABLE, PROFILE_PERIOD_TYPE = 11, PROFILE_PERIOD, PROFILE_COMMENT,
       PROFILE_DEFAULT_SAMPLE_TYPE };
enum { VALUE_TYPE_TYPE = 1, VALUE_TYPE_UNIT };
enum { SAMPLE_LOCATION_ID = 1, SAMPLE_VALUE };
enum { MAPPING_ID = 1, MAPPING_MEMORY_LIMIT = 3, MAPPING_FILENAME = 5, MAPPING_BUILD_ID,
       MAPPING_HAS_FUNCTIONS, MAPPING_HAS_FILENAMES, MAPPING_HAS_LINE_NUMBERS,
       MAPPING_HAS_INLINE_FRAMES };
enum { LOCATION_ID = 1, LOCATION_MAPPING_ID, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION_ID = 1, LINE_LINE };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILENAME = 4 };
// clang-format on

enum { WIRE_VARINT = 0, WIRE_LENGTH = 2, VARINT_BYTES = 10 };

/* With room for the longest: a sample's locations, or a location's lines. Set only `length`, since
 * zeroing all that room for each would be slow. */
struct message {
    size_t length;
    uint8_t bytes[VARINT_BYTES * (MAX(MAX_READ_DEPTH, 3 * MAX_INLINED_DEPTH) + 8)];
};

struct writer {
    const struct th_profile_data *data;
    FILE *stream;
    struct th_text_index strings;
    struct th_rows functions; /* by label and file */
    bool has_failed;          /* for want of memory */
};

static void add_varint(struct message *message, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        message->bytes[message->length++] = (uint8_t)(number | 0x80);
    message->bytes[message->length++] = (uint8_t)number;
}

static void add_number(struct message *message, unsigned field, uint64_t number) {
    add_varint(message, field << 3 | WIRE_VARINT);
    add_varint(message, number);
}

static void add_length(struct message *message, unsigned field, size_t length) {
    add_varint(message, field << 3 | WIRE_LENGTH);
    add_varint(message, length);
}

/* Moves `part` into the message, and leaves it empty. */
static void add_part(struct message *message, unsigned field, struct message *part) {
    add_length(message, field, part->length);
    memcpy(message->bytes + message->length, part->bytes, part->length);
    message->length += part->length;
    part->length = 0;
}

static void add_string(struct writer *writer, struct message *message, unsigned field,
                       const char *text) {
    uint32_t index = th_text_index_enter(&writer->strings, text);
    writer->has_failed |= index == NO_ROW;
    add_number(message, field, index);
}

static void put_bytes(struct writer *writer, unsigned field, const void *bytes, size_t length) {
    struct message head;
    head.length = 0;
    add_length(&head, field, length);
    fwrite_unlocked(head.bytes, 1, head.length, writer->stream);
    fwrite_unlocked(bytes, 1, length, writer->stream);
}

/* Writes a field of the profile, and leaves `message` empty. */
static void put(struct writer *writer, unsigned field, struct message *message) {
    put_bytes(writer, field, message->bytes, message->length);
    message->length = 0;
}

static void put_value_type(struct writer *writer, unsigned field, const char *type,
                           const char *unit) {
    struct message message = {0};
    add_string(writer, &message, VALUE_TYPE_TYPE, type);
    add_string(writer, &message, VALUE_TYPE_UNIT, unit);
    put(writer, field, &message);
}

static const char *unit_name(const char *unit) {
    return th_same_text(unit, "ns") ? "nanoseconds" : unit && *unit ? unit : "count";
}

static void put_comment(struct writer *writer, const char *comment) {
    struct message field = {0};
    add_string(writer, &field, PROFILE_COMMENT, comment);
    fwrite(field.bytes, 1, field.length, writer->stream);
}

/* ---- Sampled profiles ---- */

static void put_sampled_types(struct writer *writer) {
    const char *event = writer->data->profile->event;
    const char *unit = unit_name(writer->data->profile->unit);
    put_value_type(writer, PROFILE_SAMPLE_TYPE, "samples", "count");
    put_value_type(writer, PROFILE_SAMPLE_TYPE, event, unit);
    put_value_type(writer, PROFILE_PERIOD_TYPE, event, unit);
    struct message field = {0};
    add_number(&field, PROFILE_PERIOD, writer->data->profile->period);
    fwrite(field.bytes, 1, field.length, writer->stream);
}

static void put_samples(struct writer *writer) {
    const struct th_profile_data *data = writer->data;
    struct message sample = {0}, packed = {0};
    for (uint32_t i = 0; i < data->node_count; i++) {
        if (data->nodes[i].samples == 0)
            continue;
        for (uint32_t at = i; at != NO_ROW; at = data->nodes[at].caller)
            add_varint(&packed, data->nodes[at].address + 1);
        add_part(&sample, SAMPLE_LOCATION_ID, &packed);
        add_varint(&packed, data->nodes[i].samples);
        add_varint(&packed, data->nodes[i].samples * data->profile->period);
        add_part(&sample, SAMPLE_VALUE, &packed);
        put(writer, PROFILE_SAMPLE, &sample);
    }
}

/* ---- Exact profiles ----
 * They know each call, but no whole stack. So an instruction's events have one frame, and a call
 * has two. Each sample has a value for each event, and last the number of calls. */

static void put_exact_types(struct writer *writer) {
    const char *first = NULL;
    for (uint32_t i = 0; i < writer->data->event_count; i++) {
        const struct th_event_row *event = &writer->data->events[i];
        if (event->is_missing)
            continue;
        put_value_type(writer, PROFILE_SAMPLE_TYPE, th_event_beside_calls(event->name),
                       unit_name(event->unit));
        first = first ?: th_event_beside_calls(event->name);
    }
    put_value_type(writer, PROFILE_SAMPLE_TYPE, "calls", "count");
    struct message field = {0};
    add_string(writer, &field, PROFILE_DEFAULT_SAMPLE_TYPE, first ?: "calls");
    fwrite(field.bytes, 1, field.length, writer->stream);
    put_comment(writer, "an exact profile has no stacks, so cum lacks callees; "
                        "-sample_index=calls has each function's callers");
}

/* Empties `locations`. `values` may be NULL. */
static void put_exact_sample(struct writer *writer, struct message *locations,
                             const uint64_t *values, uint64_t calls) {
    struct message sample, packed;
    sample.length = packed.length = 0;
    add_part(&sample, SAMPLE_LOCATION_ID, locations);
    for (uint32_t i = 0; i < writer->data->event_count; i++)
        if (!writer->data->events[i].is_missing)
            add_varint(&packed, values ? values[i] : 0);
    add_varint(&packed, calls);
    add_part(&sample, SAMPLE_VALUE, &packed);
    put(writer, PROFILE_SAMPLE, &sample);
}

/* The locations of functions' starts come after those of the addresses. */
static uint64_t start_location(const struct writer *writer, uint64_t function) {
    return writer->data->address_count + 1 + function;
}

static void put_exact_samples(struct writer *writer) {
    const struct th_profile_data *data = writer->data;
    struct message locations = {0};
    for (uint32_t i = 0; i < data->address_count; i++) {
        add_varint(&locations, i + 1);
        put_exact_sample(writer, &locations, data->addresses[i].values, 0);
    }
    for (const struct th_call_row *call = data->calls; call < data->calls + data->call_count;
         call++) {
        add_varint(&locations, start_location(writer, call->callee));
        if (call->address != NO_ROW)
            add_varint(&locations, call->address + 1);
        put_exact_sample(writer, &locations, NULL, call->calls);
    }
}

/* ---- Code ---- */

/* A mapping of all memory tells pprof that addresses are already as the file was linked. */
static void put_mapping(struct writer *writer, uint32_t module) {
    struct message mapping = {0};
    add_number(&mapping, MAPPING_ID, module + 1);
    add_number(&mapping, MAPPING_MEMORY_LIMIT, UINT64_MAX);
    add_string(writer, &mapping, MAPPING_FILENAME, writer->data->modules[module].path);
    add_string(writer, &mapping, MAPPING_BUILD_ID, writer->data->modules[module].build_id);
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
        add_number(&mapping, field, true);
    put(writer, PROFILE_MAPPING, &mapping);
}

static bool is_program(const char *path) {
    return *path && *path != '[' && !strstr(basename(path), ".so");
}

/* pprof takes the first for the program. */
static void put_mappings(struct writer *writer) {
    for (int programs = true; programs >= false; programs--)
        for (uint32_t i = 0; i < writer->data->module_count; i++)
            if (is_program(writer->data->modules[i].path) == programs)
                put_mapping(writer, i);
}

static void add_line(struct writer *writer, struct message *location, uint32_t label, uint32_t file,
                     uint32_t line) {
    struct message part;
    part.length = 0;
    uint32_t function = th_rows_enter(&writer->functions, (struct th_key){label, file});
    writer->has_failed |= function == NO_ROW;
    add_number(&part, LINE_FUNCTION_ID, function + 1);
    add_number(&part, LINE_LINE, line);
    add_part(location, LOCATION_LINE, &part);
}

static void start_place(struct message *location, uint64_t id,
                        const struct th_function_row *function, uint64_t address) {
    add_number(location, LOCATION_ID, id);
    add_number(location, LOCATION_MAPPING_ID, function->module + 1);
    add_number(location, LOCATION_ADDRESS, address);
}

static void put_locations(struct writer *writer) {
    const struct th_profile_data *data = writer->data;
    struct message location = {0};
    for (uint32_t i = 0; i < data->address_count; i++) {
        start_place(&location, i + 1, &data->functions[th_function_of(data, i)],
                    data->addresses[i].address);
        for (uint32_t at = data->addresses[i].line; at != NO_ROW; at = data->lines[at].caller)
            add_line(writer, &location, data->lines[at].label, data->lines[at].file,
                     data->lines[at].line);
        put(writer, PROFILE_LOCATION, &location);
    }
    for (uint32_t i = 0; data->call_count > 0 && i < data->function_count; i++) {
        const struct th_function_row *function = &data->functions[i];
        start_place(&location, start_location(writer, i), function, function->address);
        add_line(writer, &location, function->label, function->file, function->line);
        put(writer, PROFILE_LOCATION, &location);
    }
}

/* Without a system_name, pprof leaves the name as it is, and so keeps overloads apart. */
static void put_functions(struct writer *writer) {
    struct message function = {0};
    for (uint32_t i = 0; i < writer->functions.count; i++) {
        const struct th_key *key = th_row(&writer->functions, i);
        add_number(&function, FUNCTION_ID, i + 1);
        add_string(writer, &function, FUNCTION_NAME,
                   th_profile_label(writer->data, (uint32_t)key->high));
        add_string(writer, &function, FUNCTION_FILENAME,
                   th_profile_file(writer->data, (uint32_t)key->low));
        put(writer, PROFILE_FUNCTION, &function);
    }
}

/* pprof prints strings as they are, so control characters are spelled out. */
static void put_strings(struct writer *writer) {
    struct th_arena arena = {0};
    for (uint32_t i = 0; i < writer->strings.count; i++) {
        const char *text = th_visible(&arena, writer->strings.at[i]);
        put_bytes(writer, PROFILE_STRING_TABLE, text, strlen(text));
    }
    th_arena_free(&arena);
}

int th_pprof_print(const struct th_profile_data *data, const char *comment, FILE *stream) {
    struct writer writer = {.data = data, .functions = ROWS_OF(struct th_key)};
    int status = open_gzip(stream, &writer.stream);
    if (status < 0)
        return status;
    writer.has_failed =
        th_text_index_enter(&writer.strings, "") == NO_ROW; /* it must be the first */
    put_comment(&writer, comment);
    if (data->event_count > 0) {
        put_exact_types(&writer);
        put_exact_samples(&writer);
    } else {
        put_sampled_types(&writer);
        put_samples(&writer);
    }
    put_mappings(&writer);
    put_locations(&writer);
    put_functions(&writer);
    put_strings(&writer);
    fclose(writer.stream);
    th_text_index_free(&writer.strings);
    th_rows_free(&writer.functions);
    return writer.has_failed ? FAIL_MEMORY() : 0;
}
