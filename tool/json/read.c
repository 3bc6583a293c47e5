/* YAJL hands over one token at a time, and each goes straight into its record, so reading takes no
 * more memory than the result. A value that does not fit its field is noted and skipped: the file
 * may yet turn out to be cut short or from a newer release, and those are the better explanations.
 */
#include "json/read.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"
#include "result/result.h"
#include "json/feed.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

/* An open object or list. With neither a record nor a list, it is skipped or is being kept as text.
 */
struct frame {
    void *record;
    const struct th_shape *shape;
    uint64_t seen; /* a bit for each of the shape's fields */
    struct th_unknown **next_unknown;
    struct th_any_list *list;
    const struct th_field *field; /* the list's, or that of the record's latest key */
    const char *key;              /* the latest, in an object */
    bool has_members;
    struct th_figures *figures; /* where the list goes once it is whole, if it is to be shared */
};

struct reader {
    struct th_arena *arena;
    const struct th_shape *shape;
    void *record;
    struct frame frames[JSON_LIMIT_DEPTH];
    size_t depth;
    struct th_json_progress progress;
    char *word; /* the latest text or number, with a NUL */
    size_t word_room;
    /* An unknown field that is being copied, and the depth of its record. */
    FILE *kept;
    char *kept_text;
    size_t kept_length, kept_depth;
    /* A field that is not wanted is read into `spare`, and then forgotten. */
    th_field_filter *wants;
    struct th_arena spare, *own_arena; /* the second is NULL outside such a field */
    size_t unwanted_depth, spare_since;
    /* The list of figures that is being read, and the latest that differed. */
    struct th_figures figures, recent[4];
    size_t distinct_lists;
    char damage[400]; /* the first */
};

/* ---- Damage ---- */

/* Names the value that the first `depth` frames lead to. Gives NULL. */
static void *note_damage(struct reader *reader, size_t depth, const char *fault) {
    if (*reader->damage)
        return NULL;
    char path[256] = "";
    for (const struct frame *frame = reader->frames; frame < reader->frames + depth; frame++) {
        size_t used = strlen(path);
        if (frame->key)
            snprintf(path + used, sizeof path - used, "%s%s", used ? "." : "", frame->key);
        else if (frame->list)
            snprintf(path + used, sizeof path - used, "[%u]", frame->list->count - 1);
    }
    snprintf(reader->damage, sizeof reader->damage, "%s %s", *path ? path : "the document", fault);
    return NULL;
}

static const char *expectation(const struct th_field *field, bool is_item) {
    if (!is_item && field->container != HOLDS_ONE)
        return field->container == HOLDS_LIST ? "is not a list" : "is not an object";
    if (field->type == TYPE_WHOLE || field->rules & WHOLE)
        return "is not a whole number of 0 or more";
    static const char *const by_type[] = {[TYPE_TEXT] = "is not text",
                                          [TYPE_NUMBER] = "is not a number of 0 or more",
                                          [TYPE_BOOL] = "is not true or false",
                                          [TYPE_FLAG] = "is not true or false",
                                          [TYPE_SOURCE] = "is not a source that tallyho knows",
                                          [TYPE_RECORD] = "is not an object"};
    return field->rules & ADDRESS ? "is not an address" : by_type[field->type];
}

static int stop(struct reader *reader, int status) {
    reader->progress.status = status;
    return false;
}

/* ---- Where the next value goes ---- */

struct place {
    void *at; /* NULL if the value is not wanted */
    const struct th_field *field;
    bool is_item;
};

static struct frame *top(struct reader *reader) {
    return reader->depth ? &reader->frames[reader->depth - 1] : NULL;
}

static struct place next_place(struct reader *reader) {
    struct frame *frame = top(reader);
    reader->progress.tokens++;
    /* Of a damaged file only the version is still wanted, so the rest takes no memory. */
    if (!frame || !frame->field || (*reader->damage && reader->depth > 1))
        return (struct place){0};
    if (frame->record)
        return (struct place){th_member(frame->record, frame->field), frame->field, false};
    void *item = th_list_add(reader->arena, frame->list, th_item_bytes(frame->field));
    if (item && frame->field->container == HOLDS_MAP)
        *(const char **)item = frame->key;
    return (struct place){item ? th_item_value(item, frame->field) : NULL, frame->field, true};
}

static void refuse(struct reader *reader, struct place place) {
    note_damage(reader, reader->depth, expectation(place.field, place.is_item));
}

/* ---- Unwanted fields ---- */

static void start_unwanted(struct reader *reader) {
    reader->own_arena = reader->arena;
    reader->arena = &reader->spare;
    reader->unwanted_depth = reader->depth;
}

static void forget_unwanted(struct reader *reader) {
    enum { TOKENS_IN_SPARE = 10000 };
    const struct frame *frame = top(reader);
    assert(frame->field->type == TYPE_RECORD);
    memset(th_member(frame->record, frame->field), 0,
           frame->field->container == HOLDS_ONE ? sizeof(void *) : sizeof(struct th_any_list));
    reader->arena = reader->own_arena;
    reader->own_arena = NULL;
    if (reader->progress.tokens - reader->spare_since > TOKENS_IN_SPARE) {
        th_arena_free(&reader->spare);
        reader->spare_since = reader->progress.tokens;
    }
}

/* ---- Lists of figures ----
 * A region often has the same figures with and without the regions inside it, and on its only
 * thread. Sharing them saves half of the memory that a large result takes. */

static bool shares_lists(const struct reader *reader, const struct th_field *field) {
    return field->shape == &th_figure_shape && reader->shape == &th_result_shape &&
           !reader->own_arena;
}

/* Texts are interned and padding is zero, so equal figures have equal bytes. The list has no room
 * of its own, which marks it as borrowed (arena.h). */
static struct th_figures shared_figures(struct reader *reader) {
    struct th_figures read = reader->figures;
    size_t bytes = read.count * sizeof *read.at;
    for (size_t i = 0; i < MIN(reader->distinct_lists, LENGTH(reader->recent)); i++)
        if (reader->recent[i].count == read.count &&
            memcmp(reader->recent[i].at, read.at, bytes) == 0)
            return reader->recent[i];
    struct th_figure *copy = read.at ? th_arena_take(reader->arena, bytes) : NULL;
    if (!copy)
        return (struct th_figures){0};
    return reader->recent[reader->distinct_lists++ % LENGTH(reader->recent)] =
               (struct th_figures){memcpy(copy, read.at, bytes), read.count, 0};
}

/* ---- Unknown fields ---- */

/* The stream to copy the next value to, or NULL if it is no part of an unknown field. */
static FILE *kept_stream(struct reader *reader) {
    struct frame *frame = top(reader);
    if (reader->kept && !frame->key) {
        fputs(frame->has_members ? ", " : "", reader->kept);
        frame->has_members = true;
    }
    return reader->kept;
}

static void keep_key(struct reader *reader, struct frame *frame) {
    if (frame->record) {
        reader->kept = th_memory_stream(&reader->kept_text, &reader->kept_length);
        reader->kept_depth = reader->depth;
    }
    if (!reader->kept)
        return;
    fputs(!frame->record && frame->has_members ? ", " : "", reader->kept);
    th_json_put_text(frame->key, reader->kept);
    fputs(": ", reader->kept);
    frame->has_members = true;
}

/* Called after each value. Gives true, for YAJL to go on. */
static int end_value(struct reader *reader) {
    if (reader->own_arena && reader->depth == reader->unwanted_depth)
        forget_unwanted(reader);
    if (!reader->kept || reader->depth > reader->kept_depth)
        return true;
    fclose(reader->kept);
    reader->kept = NULL;
    struct frame *frame = top(reader);
    if (TH_NEW(reader->arena, *frame->next_unknown)) {
        (*frame->next_unknown)->json = th_text(reader->arena, reader->kept_text) ?: "";
        frame->next_unknown = &(*frame->next_unknown)->next;
    }
    free(reader->kept_text);
    return true;
}

/* ---- Scalars ---- */

enum token { TOKEN_NULL, TOKEN_FALSE, TOKEN_TRUE, TOKEN_NUMBER, TOKEN_TEXT };

static const char *terminated(struct reader *reader, const void *bytes, size_t length) {
    if (length >= reader->word_room) {
        free(reader->word);
        reader->word = th_needed(malloc(2 * length + 1));
        reader->word_room = reader->word ? 2 * length + 1 : 0;
    }
    if (!reader->word)
        return "";
    *(char *)mempcpy(reader->word, bytes, length) = '\0';
    return reader->word;
}

static struct th_number parse_number(const char *word) {
    char *end;
    errno = 0;
    uint64_t whole = strtoull(word, &end, 10);
    return *word != '-' && !*end && !errno ? th_whole(whole) : th_real(strtod(word, NULL));
}

/* Absent if the token does not suit the rules. Some tools write a large whole number as a real. */
static struct th_number number_for(unsigned rules, enum token token, const char *word) {
    uint64_t address;
    if (rules & ADDRESS)
        return token == TOKEN_TEXT && th_parse_number(word, &address) ? th_whole(address)
                                                                      : NO_NUMBER;
    if (token != TOKEN_NUMBER)
        return token == TOKEN_NULL && rules & NULLABLE ? NULL_NUMBER : NO_NUMBER;
    struct th_number number = parse_number(word);
    if (!th_is_known(number) || (th_real_of(number) < 0 && !(rules & SIGNED)))
        return NO_NUMBER;
    /* At the writer's 15 digits, the largest whole numbers round up to just past the range. */
    if (rules & WHOLE && number.kind == NUMBER_REAL)
        number = number.real >= 0x1p64 && number.real <= 1.84467440737096e19
                     ? th_whole(UINT64_MAX)
                     : th_number(number.real);
    return rules & WHOLE && number.kind != NUMBER_WHOLE ? NO_NUMBER : number;
}

static enum th_origin source_named(const char *word) {
    enum th_origin source = ORIGIN_UNAVAILABLE;
    while (source > ORIGIN_NONE && strcmp(word, th_origin_name(source)) != 0)
        source--;
    return source;
}

/* Whether the token is of the field's type. */
static bool store(struct reader *reader, struct place place, enum token token, const char *word) {
    bool is_truth = token == TOKEN_TRUE || token == TOKEN_FALSE;
    struct th_number number;
    switch (place.field->type) {
    case TYPE_TEXT:
        *(const char **)place.at = th_text(reader->arena, word);
        return token == TOKEN_TEXT;
    case TYPE_WHOLE:
        number = number_for(WHOLE, token, word);
        *(uint64_t *)place.at = number.whole;
        return th_is_present(number);
    case TYPE_NUMBER:
        *(struct th_number *)place.at = number = number_for(place.field->rules, token, word);
        return th_is_present(number);
    case TYPE_BOOL:
        *(bool *)place.at = token == TOKEN_TRUE;
        return is_truth;
    case TYPE_FLAG:
        *(struct th_flag *)place.at = th_flag(token == TOKEN_TRUE);
        return is_truth;
    case TYPE_SOURCE:
        return (*(enum th_origin *)place.at = source_named(word)) != ORIGIN_NONE;
    default:
        return false;
    }
}

static int take_scalar(struct reader *reader, enum token token, const char *word) {
    struct place place = next_place(reader);
    FILE *kept = kept_stream(reader);
    if (kept && token == TOKEN_TEXT)
        th_json_put_text(word, kept);
    else if (kept)
        fputs(word, kept);
    bool is_scalar = place.at && (place.is_item || place.field->container == HOLDS_ONE);
    if (place.at && !(is_scalar && store(reader, place, token, word)))
        refuse(reader, place);
    if (reader->depth == 0)
        note_damage(reader, 0, "is not an object");
    return end_value(reader);
}

static int on_null(void *reader) {
    return take_scalar(reader, TOKEN_NULL, "null");
}

static int on_boolean(void *reader, int is_true) {
    return take_scalar(reader, is_true ? TOKEN_TRUE : TOKEN_FALSE, is_true ? "true" : "false");
}

static int on_number(void *reader, const char *bytes, size_t length) {
    return take_scalar(reader, TOKEN_NUMBER, terminated(reader, bytes, length));
}

/* An item of a list has no path until it has been taken. */
static int on_text(void *context, const unsigned char *bytes, size_t length) {
    struct reader *reader = context;
    take_scalar(reader, TOKEN_TEXT, terminated(reader, bytes, length));
    if (memchr(bytes, '\0', length))
        note_damage(reader, reader->depth, "has a NUL character");
    return true;
}

/* ---- Objects and lists ---- */

static struct frame record_frame(void *record, const struct th_shape *shape) {
    if (!record)
        return (struct frame){0};
    return (struct frame){record, shape, .next_unknown = th_unknown_of(record, shape)};
}

static struct frame frame_for(struct reader *reader, struct place place, bool is_object) {
    const struct th_field *field = place.field;
    enum th_container container = place.is_item ? HOLDS_ONE : field->container;
    if (container == (is_object ? HOLDS_MAP : HOLDS_LIST)) {
        struct frame frame = {.list = place.at, .field = field};
        if (shares_lists(reader, field)) {
            reader->figures.count = 0;
            frame.list = (struct th_any_list *)&reader->figures;
            frame.figures = place.at;
        }
        th_list_reserve(reader->arena, frame.list, th_item_bytes(field), 0);
        return frame;
    }
    if (!is_object || container != HOLDS_ONE || field->type != TYPE_RECORD) {
        refuse(reader, place);
        return (struct frame){0};
    }
    if (!place.is_item)
        place.at = *(void **)place.at = th_arena_take(reader->arena, field->shape->bytes);
    return record_frame(place.at, field->shape);
}

static int open_frame(struct reader *reader, bool is_object) {
    if (reader->depth == JSON_LIMIT_DEPTH)
        return stop(reader,
                    FAIL(ELOOP, "it nests deeper than the limit of %d levels", JSON_LIMIT_DEPTH));
    struct place place = next_place(reader);
    struct frame frame = {0};
    if (kept_stream(reader))
        fputc(is_object ? '{' : '[', reader->kept);
    else if (place.at)
        frame = frame_for(reader, place, is_object);
    else if (reader->depth == 0)
        frame = record_frame(
            is_object ? reader->record : note_damage(reader, 0, "is not an object"), reader->shape);
    reader->frames[reader->depth++] = frame;
    return true;
}

static int close_frame(struct reader *reader, char bracket) {
    struct frame *frame = top(reader);
    for (size_t i = 0; frame->record && (frame->key = frame->shape->fields[i].key); i++)
        if (frame->shape->fields[i].rules & REQUIRED && !(frame->seen >> i & 1))
            note_damage(reader, reader->depth, "is missing");
    if (frame->figures)
        *frame->figures = shared_figures(reader);
    if (reader->kept)
        fputc(bracket, reader->kept);
    reader->depth--;
    return end_value(reader);
}

static int on_object(void *reader) {
    return open_frame(reader, true);
}

static int on_object_end(void *reader) {
    return close_frame(reader, '}');
}

static int on_list(void *reader) {
    return open_frame(reader, false);
}

static int on_list_end(void *reader) {
    return close_frame(reader, ']');
}

static void take_field(struct reader *reader, struct frame *frame, const char *key) {
    const struct th_field *fields = frame->shape->fields, *field = fields;
    while (field->key && (*field->key != *key || strcmp(field->key, key) != 0))
        field++;
    assert(field - fields < MAX_FIELDS);
    uint64_t bit = UINT64_C(1) << (field - fields);
    frame->key = field->key ?: th_text(reader->arena, key);
    frame->field = field->key && !(frame->seen & bit) ? field : NULL;
    if (!field->key)
        keep_key(reader, frame);
    else if (frame->seen & bit)
        note_damage(reader, reader->depth, "is a duplicate key");
    else if (field->type == TYPE_RECORD && reader->wants && !reader->own_arena &&
             !reader->wants(frame->shape, field))
        start_unwanted(reader);
    frame->seen |= bit;
}

static int on_key(void *context, const unsigned char *bytes, size_t length) {
    struct reader *reader = context;
    struct frame *frame = top(reader);
    const char *key = terminated(reader, bytes, length);
    reader->progress.tokens++;
    if (memchr(bytes, '\0', length))
        note_damage(reader, reader->depth - 1, "has a key with a NUL character");
    if (frame->record) {
        take_field(reader, frame, key);
        return true;
    }
    frame->key = th_text(reader->arena, key);
    if (!frame->list)
        keep_key(reader, frame);
    else if (frame->list->count == JSON_LIMIT_NAMES)
        return stop(reader, FAIL(E2BIG, "its \"%s\" have more than the limit of %d names",
                                 frame->field->key, JSON_LIMIT_NAMES));
    else if (th_list_find(frame->list, th_item_bytes(frame->field), frame->key))
        note_damage(reader, reader->depth, "is a duplicate key");
    return true;
}

/* ---- The file ---- */

/* Succeeds if the stream is JSON, even with damage. */
static int parse(FILE *stream, struct reader *reader) {
    static const yajl_callbacks callbacks = {.yajl_null = on_null,
                                             .yajl_boolean = on_boolean,
                                             .yajl_number = on_number,
                                             .yajl_string = on_text,
                                             .yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_object_end,
                                             .yajl_start_array = on_list,
                                             .yajl_end_array = on_list_end};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, reader);
    int status = th_json_feed(stream, parser, &reader->progress);
    yajl_free(parser);
    if (reader->kept && fclose(reader->kept) == 0)
        free(reader->kept_text);
    free(reader->word);
    th_arena_free(&reader->spare);
    return status ?: th_memory_check();
}

static int report_damage(const struct reader *reader) {
    return *reader->damage ? FAIL(EBADMSG, "it is damaged: %s", reader->damage) : 0;
}

int th_json_read(FILE *stream, struct th_arena *arena, const struct th_shape *shape, void *record) {
    struct reader reader = {.arena = arena, .shape = shape, .record = record};
    return parse(stream, &reader) ?: report_damage(&reader);
}

static int check_version(struct th_number version) {
    if (th_real_of(version) < 1)
        return FAIL(EBADMSG, "it is not a tallyho result: it has no \"tallyho\" format version");
    if (th_real_of(version) > RESULT_VERSION)
        return FAIL(ENOTSUP,
                    "it is from a newer tallyho: its format version is %.0f, and tallyho %s reads "
                    "up to %d; upgrade tallyho",
                    th_real_of(version), tallyho_version(), RESULT_VERSION);
    return 0;
}

int th_result_read(const char *path, struct th_result *result) {
    return th_result_read_only(path, NULL, result);
}

int th_result_read_only(const char *path, th_field_filter *wants, struct th_result *result) {
    *result = (struct th_result){0};
    FILE *stream = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    if (!stream)
        return th_fail_errno("cannot read \"%s\"", path);
    struct reader reader = {
        .arena = &result->arena, .shape = &th_result_shape, .record = result, .wants = wants};
    int status = parse(stream, &reader) ?: check_version(result->tallyho);
    status = status ?: report_damage(&reader) ?: th_result_check(result);
    if (stream != stdin)
        fclose(stream);
    if (status == 0)
        return 0;
    th_result_close(result);
    return FAIL(-status, "cannot read \"%.200s\": %s", path, tallyho_error());
}
