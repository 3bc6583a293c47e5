#include "json/schema.h"

#include "result/json_write.h"

#include <assert.h>
#include <string.h>

/* The shapes that have been referred to. Each gets a definition. */
struct schema {
    FILE *stream;
    const struct th_shape *shapes[128];
    size_t count;
};

static void refer(struct schema *schema, const struct th_shape *shape) {
    for (size_t i = 0; i < schema->count; i++)
        if (schema->shapes[i] == shape)
            return;
    assert(schema->count < LENGTH(schema->shapes));
    schema->shapes[schema->count++] = shape;
}

static void put_choices(const struct th_field *field, FILE *stream) {
    fputs("\"enum\": [\"", stream);
    for (enum th_origin source = ORIGIN_CLOCK;
         field->type == TYPE_SOURCE && source <= ORIGIN_UNAVAILABLE; source++)
        fprintf(stream, "%s%s", th_origin_name(source),
                source < ORIGIN_UNAVAILABLE || field->choices ? "\", \"" : "");
    for (const char *at = field->choices ?: ""; *at; at++)
        fputs(*at == '|' ? "\", \"" : (char[]){*at, '\0'}, stream);
    fputs("\"]", stream);
}

static void put_number_type(const struct th_field *field, FILE *stream) {
    bool is_whole = field->type == TYPE_WHOLE || field->rules & WHOLE;
    fprintf(stream, field->rules & NULLABLE ? "\"type\": [\"%s\", \"null\"]" : "\"type\": \"%s\"",
            is_whole ? "integer" : "number");
    fputs(field->rules & SIGNED ? "" : ", \"minimum\": 0", stream);
    fputs(field->rules & UP_TO_1 ? ", \"maximum\": 1" : "", stream);
}

static void put_type(struct schema *schema, const struct th_field *field) {
    FILE *stream = schema->stream;
    if (field->type == TYPE_RECORD) {
        refer(schema, field->shape);
        fprintf(stream, "\"$ref\": \"#/definitions/%s\"", field->shape->name);
    } else if (field->type == TYPE_SOURCE || field->choices) {
        put_choices(field, stream);
    } else if (field->rules & ADDRESS) {
        fputs("\"type\": \"string\", \"pattern\": \"^0x[0-9a-f]+$\"", stream);
    } else if (field->type == TYPE_WHOLE || field->type == TYPE_NUMBER) {
        put_number_type(field, stream);
    } else {
        fprintf(stream, "\"type\": \"%s\"", field->type == TYPE_TEXT ? "string" : "boolean");
    }
}

static void put_field(struct schema *schema, const struct th_field *field) {
    static const char *const openings[] = {[HOLDS_ONE] = "",
                                           [HOLDS_LIST] = "\"type\": \"array\", \"items\": {",
                                           [HOLDS_MAP] =
                                               "\"type\": \"object\", \"additionalProperties\": {"};
    fprintf(schema->stream, "\"%s\": {%s", field->key, openings[field->container]);
    put_type(schema, field);
    fputs(field->container == HOLDS_ONE ? "" : "}", schema->stream);
    if (field->about) {
        fputs(", \"description\": ", schema->stream);
        th_json_put_text(field->about, schema->stream);
    }
    fputc('}', schema->stream);
}

/* The field at this place, counting those of the base first; or NULL. */
static const struct th_field *field_at(const struct th_shape *shape, size_t place) {
    for (const struct th_field *field = shape->base ? shape->base->fields : NULL;
         field && field->key; field++, place--)
        if (place == 0)
            return field;
    return shape->fields[place].key ? &shape->fields[place] : NULL;
}

static void put_shape(struct schema *schema, const struct th_shape *shape, int indent) {
    FILE *stream = schema->stream;
    if (shape->about) {
        fprintf(stream, "%*s\"description\": ", indent, "");
        th_json_put_text(shape->about, stream);
        fputs(",\n", stream);
    }
    fprintf(stream, "%*s\"type\": \"object\",\n%*s\"required\": [", indent, "", indent, "");
    const struct th_field *field;
    for (size_t i = 0, required = 0; (field = field_at(shape, i)); i++)
        if (field->rules & REQUIRED)
            fprintf(stream, "%s\"%s\"", required++ ? ", " : "", field->key);
    fprintf(stream, "],\n%*s\"properties\": {", indent, "");
    for (size_t i = 0; (field = field_at(shape, i)); i++) {
        fprintf(stream, "%s\n%*s", i > 0 ? "," : "", indent + 2, "");
        put_field(schema, field);
    }
    fprintf(stream, "\n%*s}", indent, "");
    if (shape->schema_rule)
        fprintf(stream, ",\n%*s%s", indent, "", shape->schema_rule);
}

void th_schema_print(const struct th_shape *other, FILE *stream) {
    struct schema schema = {.stream = stream};
    fprintf(
        stream,
        "{\n  \"$schema\": \"http://json-schema.org/draft-07/schema#\",\n  \"title\": \"%s\",\n",
        th_result_shape.name);
    put_shape(&schema, &th_result_shape, 2);
    refer(&schema, other);
    fputs(",\n  \"definitions\": {", stream);
    for (size_t i = 0; i < schema.count; i++) {
        fprintf(stream, "%s\n    \"%s\": {\n", i > 0 ? "," : "", schema.shapes[i]->name);
        put_shape(&schema, schema.shapes[i], 6);
        fputs("\n    }", stream);
    }
    fputs("\n  }\n}\n", stream);
}
