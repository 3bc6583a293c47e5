/* The one description of the result's JSON. It drives the reader, the writer, copying, and the
 * published schema. A shape lists the fields of one kind of record. */
#pragma once

#include "result/types.h"

enum th_field_type {
    TYPE_TEXT,
    TYPE_WHOLE, /* a uint64_t, which is always there */
    TYPE_NUMBER,
    TYPE_BOOL,
    TYPE_FLAG,
    TYPE_SOURCE,
    TYPE_RECORD
};

/* One record is held by a pointer, and those of a list or a map are held in place. Each item of a
 * map starts with its name. */
enum th_container { HOLDS_ONE, HOLDS_LIST, HOLDS_MAP };

/* A number is 0 or more, and may have a fraction, unless these say otherwise. */
enum th_field_rule {
    REQUIRED = 1,
    WHOLE = 2,
    NULLABLE = 4,
    SIGNED = 8,
    ADDRESS = 16, /* whole, and spelled as text, such as "0x1139" */
    UP_TO_1 = 32  /* only the schema says so */
};

struct th_field {
    const char *key; /* NULL ends the fields */
    size_t offset;
    enum th_container container;
    enum th_field_type type;
    const struct th_shape *shape; /* of a record */
    unsigned rules;
    const char *about;
    const char *choices; /* the words that a text may be, between bars; only the schema says so */
};

struct th_shape {
    const char *name, *about;
    size_t bytes, unknown_offset;
    bool is_one_line;
    const struct th_field *fields;
    const char *schema_rule; /* more members for its schema, as JSON */
    /* If it has one, a record starts with a pointer to a record of this shape, whose fields are
     * written as its own. Such a record is never read or copied. */
    const struct th_shape *base;
};

enum { MAX_FIELDS = 64 }; /* of one shape */

extern const struct th_shape th_result_shape, th_region_shape, th_figure_shape, th_comparison_shape,
    th_machine_shape, th_cache_model_shape, th_peak_shape, th_profile_shape,
    th_profile_function_shape, th_series_shape, th_run_shape, th_benchmark_shape,
    th_conditions_shape;

/* Says whether a field of that shape is wanted. */
typedef bool th_field_filter(const struct th_shape *shape, const struct th_field *field);

/* ---- Walking a record ---- */

static inline void *th_member(const void *record, const struct th_field *field) {
    return (char *)record + field->offset;
}

static inline struct th_unknown **th_unknown_of(const void *record, const struct th_shape *shape) {
    return (struct th_unknown **)((char *)record + shape->unknown_offset);
}

/* The size of an item of a list or a map. */
size_t th_item_bytes(const struct th_field *field);

/* The value in such an item: for a map of texts that follows the name, and else it is the item. */
static inline void *th_item_value(const void *item, const struct th_field *field) {
    bool follows_name = field->container == HOLDS_MAP && field->type != TYPE_RECORD;
    return (char *)item + (follows_name ? sizeof(const char *) : 0);
}

bool th_field_is_present(const void *record, const struct th_field *field);

/* A copy of the record, which may be NULL, that shares nothing with it. It has only the shape's
 * fields, so an item of a map lacks its name. */
void *th_record_copy(struct th_arena *arena, const struct th_shape *shape, const void *record);

/* ---- Defining a shape ----
 * Define RECORD as the struct's type, and give SHAPE() its fields. A field's C type decides its
 * JSON type. After the member come its rules, its description and, if need be, its choices. */

// clang-format off
#define MEMBER_OF(member) (((RECORD *)0)->member)
#define TYPE_OF(value) _Generic(value, const char *: TYPE_TEXT, uint64_t: TYPE_WHOLE, \
    struct th_number: TYPE_NUMBER, bool: TYPE_BOOL, struct th_flag: TYPE_FLAG, \
    enum th_origin: TYPE_SOURCE)

#define NAMED(name, member, ...) \
    {name, offsetof(RECORD, member), HOLDS_ONE, TYPE_OF(MEMBER_OF(member)), .rules = __VA_ARGS__}
#define FIELD(member, ...) NAMED(#member, member, __VA_ARGS__)
#define FIELDS(member, ...) {#member, offsetof(RECORD, member), HOLDS_LIST, \
    TYPE_OF(*MEMBER_OF(member).at), .rules = __VA_ARGS__}
#define HOLDING(container, member, shape, ...) \
    {#member, offsetof(RECORD, member), container, TYPE_RECORD, &(shape), .rules = __VA_ARGS__}
#define ONE(...) HOLDING(HOLDS_ONE, __VA_ARGS__)
#define MANY(...) HOLDING(HOLDS_LIST, __VA_ARGS__)
#define BY_NAME(...) HOLDING(HOLDS_MAP, __VA_ARGS__)

#define ONE_LINE true
#define MANY_LINES false
#define SHAPE(name, lines, about, ...) \
    name, about, sizeof(RECORD), offsetof(RECORD, unknown), lines, \
    .fields = (const struct th_field[]){__VA_ARGS__, {0}}

/* What a figure and a column of a series both say of their values. `at` leads to the members. */
#define ORIGIN_FIELDS(at, more_sources) \
    NAMED("source", at source, REQUIRED, "Where it came from", more_sources), \
    NAMED("unit", at unit, 0, "ns, bytes or a metric's unit; absent for a plain number"), \
    NAMED("coverage", at coverage, UP_TO_1, \
          "The share of the time that was counted, if below 1; values are already scaled"), \
    NAMED("under_translation", at under_translation, 0, "It was taken under translation"), \
    NAMED("reason", at reason, 0, "Why it is unavailable, and the remedy"), \
    NAMED("note", at note, 0, "What else to know")

#define FIGURE_FIELDS(at, more_sources) \
    NAMED("value", at value, REQUIRED | NULLABLE, "Null when it is unavailable"), \
    ORIGIN_FIELDS(at, more_sources), \
    NAMED("translation_cost", at translation_cost, 0, \
          "The part of the value that is tallyho's, and that metrics leave out"), \
    NAMED("doubt", at doubt, 0, "How far the rest may be from a native run's figure"), \
    NAMED("partial", at partial, 0, \
          "If it is unavailable because a process ran natively, the count of all that was translated")
// clang-format on
