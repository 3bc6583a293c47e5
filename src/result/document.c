#include "result/document.h"

#include "base/rank.h"
#include "base/shortage.h"
#include "base/text.h"
#include "count/events/cores.h"
#include "machine/cpu.h"
#include "result/json_write.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <tallyho.h>
#include <time.h>
#include <unistd.h>

json_t *th_json_text(const char *text) {
    json_t *string = json_string(text);
    if (string || !text)
        return string;
    char *spelled = th_needed(malloc(4 * strlen(text) + 1)), *end = spelled;
    if (!spelled)
        return NULL;
    for (size_t length; *text; text += length ?: 1) {
        length = th_utf8_length(text);
        end = length ? mempcpy(end, text, length)
                     : end + snprintf(end, 5, "\\x%02x", (unsigned char)*text);
    }
    string = json_stringn(spelled, (size_t)(end - spelled));
    free(spelled);
    return string;
}

json_t *th_json_visible(const char *text) {
    if (!text || th_is_plain(text))
        return json_string(text);
    char *spelled = NULL;
    size_t length = 0;
    FILE *stream = th_memory_stream(&spelled, &length);
    if (!stream)
        return NULL;
    th_put_visible(text, stream);
    fclose(stream);
    json_t *string = json_string(spelled);
    free(spelled);
    return string;
}

json_t *th_json_printed(void (*put)(const json_t *, FILE *), const json_t *value) {
    char *text = NULL;
    size_t length;
    FILE *stream = th_memory_stream(&text, &length);
    if (!stream)
        return NULL;
    put(value, stream);
    json_t *string = fclose(stream) == 0 ? th_json_text(text) : NULL;
    free(text);
    return string;
}

json_t *th_json_number(uint64_t number) {
    return number <= INT64_MAX ? json_integer((json_int_t)number) : json_real((double)number);
}

void th_json_set(json_t *object, const char *key, json_t *value) {
    json_auto_t *text = th_json_text(key);
    json_object_set_new_nocheck(object, json_string_value(text), value);
}

bool th_json_append(json_t *object, const char *key, json_t *value) {
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    return json_array_append_new(json_object_get(object, key), value) == 0;
}

const char *th_json_get_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

uint64_t th_json_whole(const json_t *value) {
    return json_is_integer(value) ? (uint64_t)json_integer_value(value)
                                  : (uint64_t)json_real_value(value);
}

uint64_t th_json_get_whole(const json_t *object, const char *key) {
    return th_json_whole(json_object_get(object, key));
}

static json_t *figure(json_t *value, const char *unit, const struct th_ratio *doubts) {
    json_t *object =
        json_pack("{s:o, s:s}", "value", value, "source", th_origin_name(doubts->origin));
    if (*unit)
        json_object_set_new(object, "unit", json_string(unit));
    if (doubts->origin != ORIGIN_UNAVAILABLE && doubts->coverage < 1)
        json_object_set_new(object, "coverage", json_real(doubts->coverage));
    if (doubts->origin != ORIGIN_UNAVAILABLE && doubts->is_under_translation)
        json_object_set_new(object, "under_translation", json_true());
    return object;
}

json_t *th_json_count(const struct th_count *count) {
    bool is_known = count->origin != ORIGIN_UNAVAILABLE;
    struct th_ratio doubts = {0, count->origin, th_count_coverage(count),
                              count->is_under_translation};
    json_t *object = figure(is_known ? th_json_number(count->value) : json_null(),
                            th_unit_name(count->unit), &doubts);
    if (is_known && count->is_under_translation && count->has_own_cost) {
        json_object_set_new(object, "translation_cost", th_json_number(count->own_cost));
        json_object_set_new(object, "doubt", th_json_number(count->doubt));
    }
    if (count->is_partial)
        json_object_set_new(object, "partial", th_json_number(count->value));
    if (count->note && *count->note)
        json_object_set_new(object, is_known ? "note" : "reason", th_json_text(count->note));
    return object;
}

json_t *th_json_counts(const struct th_count *counts, size_t total) {
    json_t *object = json_object();
    for (size_t i = 0; i < total; i++)
        th_json_set(object, counts[i].name, th_json_count(&counts[i]));
    return object;
}

json_t *th_json_metric(const struct th_metric *metric, const struct th_ratio *ratio) {
    return figure(json_real(ratio->value), metric->unit, ratio);
}

void th_json_set_figures(json_t *object, const struct th_count *counts, size_t total) {
    json_object_set_new(object, "counts", th_json_counts(counts, total));
    th_json_set_metrics(object, counts, total);
}

void th_json_set_metrics(json_t *object, const struct th_count *counts, size_t total) {
    json_auto_t *metrics = json_object();
    for (const struct th_metric *metric = th_metrics; metric->name; metric++) {
        struct th_ratio ratio;
        if (th_metric_evaluate(metric, counts, total, &ratio))
            json_object_set_new(metrics, metric->name, th_json_metric(metric, &ratio));
    }
    if (json_object_size(metrics) > 0)
        json_object_set(object, "metrics", metrics);
}

static json_t *describe_machine(void) {
    struct utsname system = {0};
    uname(&system);
    char cpu[64];
    th_cpu_name(cpu, sizeof cpu);
    struct th_cpu_id id;
    th_cpu_identify(0, &id);
    const struct th_core *core = th_core_find(&id);
    return json_pack("{s:o, s:o*, s:s, s:i, s:b, s:o, s:o, s:s, s:o}", "cpu", th_json_text(cpu),
                     "core", core ? json_string(th_core_name(core)) : NULL, "architecture",
                     system.machine, "cpus", (int)sysconf(_SC_NPROCESSORS_ONLN), "pmu",
                     th_pmus()->count > 0, "kernel", th_json_text(system.release), "host",
                     th_json_text(system.nodename), "clock", tallyho_clock_name(), "clock_hz",
                     th_json_number(tallyho_clock_rate_hz()));
}

/* NULL outside a parallel job. */
static json_t *describe_job(void) {
    const struct th_rank *place = th_rank();
    if (!place)
        return NULL;
    return json_pack("{s:o, s:o*, s:s, s:o*, s:I, s:I, s:o*}", "rank", th_json_number(place->rank),
                     "size", place->size ? th_json_number(place->size) : NULL, "launcher",
                     place->launcher, "id", *place->job_id ? th_json_text(place->job_id) : NULL,
                     "started_at", (json_int_t)place->started_at, "ended_at",
                     (json_int_t)time(NULL), "forked", th_is_forked_child() ? json_true() : NULL);
}

json_t *th_document_new(char *const *command) {
    json_t *result =
        json_pack("{s:i, s:s, s:o, s:o*}", "tallyho", RESULT_VERSION, "version", tallyho_version(),
                  "machine", describe_machine(), "job", describe_job());
    for (; command && *command; command++)
        th_json_append(result, "command", th_json_text(*command));
    return result;
}

static json_t *result_with_command(pid_t pid, const char *path) {
    json_t *result = th_document_new(NULL);
    json_object_set_new(result, "pid", json_integer(pid));
    char *word = NULL;
    FILE *words = fopen(path, "re");
    if (!words) {
        th_shortage_note(errno);
        return result;
    }
    for (size_t size = 0; getdelim(&word, &size, '\0', words) > 0;)
        th_json_append(result, "command", th_json_text(word));
    if (!feof(words))
        th_shortage_note(errno);
    free(word);
    fclose(words);
    return result;
}

json_t *th_document_of_process(pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    return result_with_command(pid, path);
}

/* The process's own entry is empty once its first thread has ended. */
json_t *th_document_of_this_process(void) {
    return result_with_command(getpid(), "/proc/thread-self/cmdline");
}

void th_document_set_model(json_t *result, const struct tr_geometry *geometry) {
    if (!geometry->of[TR_L1D].lines || json_object_get(result, "cache_model"))
        return;
    json_t *model = json_pack("{s:s, s:i, s:i}", "geometry", th_geometry_text(geometry).text,
                              "line_bytes", TR_LINE_BYTES, "page_bytes", TR_PAGE_BYTES);
    for (enum tr_level level = 0; level < TR_LEVELS; level++) {
        struct tr_shape shape = geometry->of[level];
        json_int_t size = shape.lines * (json_int_t)(level == TR_DTLB ? 1 : TR_LINE_BYTES);
        json_object_set_new(model, th_level_names[level],
                            json_pack("{s:I, s:i}", level == TR_DTLB ? "entries" : "bytes", size,
                                      "ways", (int)shape.ways));
    }
    json_object_set_new(model, "stall_cycles",
                        json_pack("{s:i, s:i, s:i, s:i}", "l2", TR_L2_STALL, "llc", TR_LLC_STALL,
                                  "memory", TR_MEMORY_STALL, "page_walk", TR_WALK_STALL));
    json_object_set_new(result, "cache_model", model);
}

void th_document_warn(json_t *result, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    json_auto_t *warning = th_json_text(text);
    const json_t *warnings = json_object_get(result, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_equal(json_array_get(warnings, i), warning))
            return;
    th_json_append(result, "warnings", json_incref(warning));
}

json_t *th_json_get_in(const json_t *object, const char *section, const char *key) {
    return json_object_get(json_object_get(object, section), key);
}

bool th_json_is_under_translation(const json_t *figure) {
    return json_is_true(json_object_get(figure, "under_translation"));
}

double th_document_clock_hz(const json_t *result) {
    return json_number_value(th_json_get_in(result, "machine", "clock_hz"));
}

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold a count");

long double th_json_exact(const json_t *number) {
    return json_is_integer(number) ? (long double)json_integer_value(number)
                                   : (long double)json_real_value(number);
}

json_t *th_json_long_amount(long double amount) {
    if (amount < 0x1p63L && amount <= floorl(amount))
        return json_integer((json_int_t)amount);
    return json_real((double)amount) ?: json_null();
}

json_t *th_record_to_json(const struct th_shape *shape, const void *record) {
    char *text;
    size_t length;
    FILE *stream = record ? th_memory_stream(&text, &length) : NULL;
    if (!stream)
        return NULL;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
    th_json_put_record(shape, record, stream);
    uselocale(before);
    freelocale(plain);
    fclose(stream);
    json_t *json = th_needed(text ? json_loadb(text, length, 0, NULL) : NULL);
    free(text);
    return json;
}

static void value_from_json(struct th_arena *arena, const struct th_field *field,
                            const json_t *json, void *value) {
    uint64_t address = 0;
    if (field->type == TYPE_TEXT)
        *(const char **)value = th_text(arena, json_string_value(json));
    else if (field->type == TYPE_WHOLE)
        *(uint64_t *)value = th_json_whole(json);
    else if (field->rules & ADDRESS && th_parse_number(json_string_value(json) ?: "", &address))
        *(struct th_number *)value = th_whole(address);
    else if (field->type == TYPE_NUMBER)
        *(struct th_number *)value = json_is_integer(json) ? th_number(json_integer_value(json))
                                     : json_is_real(json)  ? th_real(json_real_value(json))
                                                           : NULL_NUMBER;
    else if (field->type == TYPE_BOOL)
        *(bool *)value = json_is_true(json);
    else if (field->type == TYPE_FLAG)
        *(struct th_flag *)value = th_flag(json_is_true(json));
    else if (field->type == TYPE_RECORD)
        th_record_from_json(arena, field->shape, json, value);
    for (enum th_origin source = 0; field->type == TYPE_SOURCE && source <= ORIGIN_UNAVAILABLE;
         source++)
        if (th_same_text(json_string_value(json), th_origin_name(source)))
            *(enum th_origin *)value = source;
}

static void field_from_json(struct th_arena *arena, const struct th_field *field, json_t *json,
                            void *member) {
    if (field->container == HOLDS_ONE) {
        if (field->type == TYPE_RECORD)
            member = *(void **)member = th_arena_take(arena, field->shape->bytes);
        if (member)
            value_from_json(arena, field, json, member);
        return;
    }
    size_t bytes = th_item_bytes(field), i;
    if (!th_list_reserve(arena, member, bytes, json_array_size(json) + json_object_size(json)))
        return;
    const char *key;
    json_t *item;
    json_array_foreach (json, i, item)
        value_from_json(arena, field, item, th_list_add(arena, member, bytes));
    json_object_foreach (json, key, item) {
        void *added = th_list_add(arena, member, bytes);
        *(const char **)added = th_text(arena, key);
        value_from_json(arena, field, item, th_item_value(added, field));
    }
}

void th_record_from_json(struct th_arena *arena, const struct th_shape *shape, const json_t *json,
                         void *record) {
    struct th_unknown **link = th_unknown_of(record, shape);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)json, key, value) {
        const struct th_field *field = shape->fields;
        while (field->key && strcmp(field->key, key) != 0)
            field++;
        if (field->key) {
            field_from_json(arena, field, value, th_member(record, field));
        } else if (TH_NEW(arena, *link)) {
            char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
            (*link)->json = th_format(arena, "\"%s\": %s", key, text ?: "null");
            link = &(*link)->next;
            free(text);
        }
    }
}
