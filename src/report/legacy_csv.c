#include "report/legacy_tables.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"
#include "report/profile/listing.h"
#include "report/spelling.h"
#include "result/document.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The fields that say what a line's figure is of. */
struct place {
    FILE *stream;
    const char *section, *name;
    const json_t *thread, *sample;
};

/* A spreadsheet would run a cell that starts like a formula, so that gets an apostrophe. */
static void put_text(const char *text, FILE *stream) {
    if (!*text)
        return;
    char first = text[strspn(text, " ")];
    bool is_quoted = strpbrk(text, ",;\"");
    fputs(is_quoted ? "\"" : "", stream);
    fputs(first && strchr("=+-@", first) ? "'" : "", stream);
    for (size_t length; *text; text += length) {
        length = *text == '"' ? 1 : strcspn(text, "\"");
        json_auto_t *part = json_stringn_nocheck(text, length);
        th_put_visible(*text == '"' ? "\"\"" : json_string_value(part) ?: "", stream);
    }
    fputs(is_quoted ? "\"" : "", stream);
}

static void put_number(const json_t *number, FILE *stream) {
    if (json_is_integer(number))
        fprintf(stream, "%lld", json_integer_value(number));
    else if (json_is_real(number))
        fprintf(stream, "%.15g", json_real_value(number));
}

static void put_line(const struct place *place, const char *event, const json_t *value,
                     const json_t *figure, const json_t *coverage) {
    FILE *stream = place->stream;
    const char *reason = th_json_get_text(figure, "reason");
    const struct {
        const char *text;
        const json_t *number;
    } fields[] = {
        {place->section, NULL},
        {place->name, NULL},
        {NULL, place->thread},
        {NULL, place->sample},
        {event, NULL},
        {NULL, value},
        {th_json_get_text(figure, "unit"), NULL},
        {th_json_get_text(figure, "source"), NULL},
        {NULL, coverage},
        {th_json_is_under_translation(figure) ? "true" : "", NULL},
        {*reason ? reason : th_json_get_text(figure, "note"), NULL},
    };
    for (size_t i = 0; i < LENGTH(fields); i++) {
        put_text(fields[i].text ?: "", stream);
        put_number(fields[i].number, stream);
        fputc(i + 1 < LENGTH(fields) ? ',' : '\n', stream);
    }
}

static void put_profile_facts(FILE *stream, const json_t *section) {
    static const char *const counts[] = {"samples", "plain_samples", "lost", "throttled",
                                         "cut_stacks"};
    static const char *const texts[] = {"attribution", "method", "note"};
    struct place place = {stream, "profile", th_json_get_text(section, "event"), NULL, NULL};
    json_auto_t *figure = json_pack("{s:s, s:s}", "unit", th_json_get_text(section, "unit"),
                                    "source", th_json_get_text(section, "source"));
    put_line(&place, "period", json_object_get(section, "period"), figure, NULL);
    json_object_del(figure, "unit");
    for (size_t i = 0; i < LENGTH(counts); i++)
        if (json_object_get(section, counts[i]))
            put_line(&place, counts[i], json_object_get(section, counts[i]), figure, NULL);
    for (size_t i = 0; i < LENGTH(texts); i++) {
        json_auto_t *note = json_pack("{s:O}", "note", json_object_get(section, texts[i]));
        if (note)
            put_line(&place, texts[i], NULL, note, NULL);
    }
}

/* The row's name, or NULL without memory. */
static json_t *name_listed(const struct th_profile_data *data, const struct th_listed *row) {
    if (row->address && row->address->is_known)
        return json_sprintf("%s+0x%" PRIx64, row->module, row->address->address);
    if (row->line && !row->address && row->line->file != NO_ROW)
        return json_sprintf("%s:%u", th_profile_file(data, row->line->file), row->line->line);
    if (!row->labels)
        return json_string(row->line ? "" : row->name);
    char *text = NULL;
    size_t length;
    FILE *stream = th_memory_stream(&text, &length);
    for (size_t i = row->depth; stream && i-- > 0;) {
        th_put_name(th_profile_label(data, row->labels[i]), ";", stream);
        fputs(i > 0 ? ";" : "", stream);
    }
    json_t *name = stream && fclose(stream) == 0 ? json_string(text) : NULL;
    free(text);
    return name;
}

static void put_samples(const struct place *place, const char *event, uint64_t samples,
                        const json_t *figure) {
    json_auto_t *number = th_json_number(samples);
    put_line(place, event, number, figure, NULL);
}

static void put_listed(const struct th_profile_data *data, const struct th_listed *row,
                       void *context) {
    struct place place = *(const struct place *)context;
    const char *note = row->line ? row->name : row->module ?: "";
    if (row->kind != LISTED_ROW)
        place.section = row->kind == LISTED_INLINED ? "profile-inlined" : "profile-rest";
    if (row->kind == LISTED_INLINED)
        note = th_profile_label(data, row->function->label);
    json_auto_t *name = name_listed(data, row);
    json_auto_t *figure =
        json_pack("{s:s, s:s}", "source", th_json_get_text(data->section, "source"), "note", note);
    place.name = json_string_value(name);
    put_samples(&place, "samples", row->samples.best, figure);
    if (data->has_plain && (row->function || row->samples.plain > 0))
        put_samples(&place, "plain_samples", row->samples.plain, figure);
    if (data->has_inclusive && row->kind == LISTED_ROW && row->function && !row->line)
        put_samples(&place, "inclusive_samples", row->function->inclusive, figure);
}

static int put_profile(FILE *stream, json_t *section, struct th_report_options view) {
    static const char *const sections[] = {[BY_FUNCTION] = "profile-function",
                                           [BY_LINE] = "profile-line",
                                           [BY_ADDRESS] = "profile-address",
                                           [BY_DATA] = "profile-data",
                                           [BY_STACK] = "profile-stack"};
    put_profile_facts(stream, section);
    view.top = view.top ?: ALL_ROWS;
    struct th_profile_data data;
    int status = th_profile_data_open(&data, section);
    const char *obstacle = status == 0 ? th_listing_obstacle(&data, view.by) : NULL;
    if (obstacle)
        status = FAIL(ENODATA, "%s", obstacle);
    struct place place = {.stream = stream, .section = sections[view.by]};
    status = status ?: th_listing_each(&data, &view, put_listed, &place);
    th_profile_data_free(&data);
    return status;
}

int th_legacy_csv(json_t *result, const struct th_report_options *view, enum th_legacy_part part,
                  FILE *stream) {
    return part == LEGACY_PROFILE ? put_profile(stream, json_object_get(result, "profile"), *view)
                                  : 0;
}
