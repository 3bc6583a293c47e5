#include "results/shape.h"

#include "base/error.h"
#include "results/plots.h"
#include "results/timeline/check.h"

#include <math.h>
#include <string.h>

enum type { TEXT, AMOUNT, AMOUNT_OR_NULL, WHOLE, WHOLE_OR_NULL, FLAG, OBJECT };
enum container { ONE, LIST, MAP };

struct field {
    const char *key; /* NULL ends the fields */
    enum container container;
    enum type type;
    const struct field *fields; /* of an object */
    bool is_required;
};

// clang-format off
#define FIGURES(key) {key, MAP, OBJECT, figure, false}
#define OPTIONAL(key, type) {key, ONE, type, NULL, false}
#define REQUIRED(key, type) {key, ONE, type, NULL, true}

static const struct field figure[] = {
    REQUIRED("value", AMOUNT_OR_NULL), REQUIRED("source", TEXT), OPTIONAL("unit", TEXT),
    OPTIONAL("coverage", AMOUNT), OPTIONAL("reason", TEXT), OPTIONAL("note", TEXT), {0}};

static const struct field column[] = {
    {"values", LIST, AMOUNT_OR_NULL, NULL, true}, REQUIRED("source", TEXT), OPTIONAL("unit", TEXT),
    OPTIONAL("coverage", AMOUNT), OPTIONAL("reason", TEXT), OPTIONAL("note", TEXT),
    {"coverages", LIST, AMOUNT, NULL, false}, {0}};

static const struct field spread[] = {
    OPTIONAL("sum", AMOUNT), REQUIRED("min", AMOUNT), REQUIRED("mean", AMOUNT), REQUIRED("max", AMOUNT),
    OPTIONAL("min_rank", WHOLE), OPTIONAL("max_rank", WHOLE), REQUIRED("imbalance", AMOUNT), {0}};

static const struct field slowest_rank[] = {
    REQUIRED("rank", WHOLE), OPTIONAL("host", TEXT), REQUIRED("by", TEXT),
    {"time_ns", ONE, OBJECT, spread, true}, {0}};

static const struct field one_rank[] = {
    REQUIRED("rank", WHOLE), OPTIONAL("host", TEXT), OPTIONAL("file", TEXT),
    OPTIONAL("wall_ns", AMOUNT), OPTIONAL("regions_ns", AMOUNT), OPTIONAL("exit_status", AMOUNT), {0}};

static const struct field rank_run[] = {REQUIRED("from", WHOLE), REQUIRED("to", WHOLE), {0}};

static const struct field left_out[] = {
    REQUIRED("file", TEXT), REQUIRED("why", TEXT), OPTIONAL("reason", TEXT), {0}};

static const struct field ranks[] = {
    REQUIRED("count", WHOLE), OPTIONAL("hosts", WHOLE), {"calls", ONE, OBJECT, spread, false},
    {"samples", ONE, OBJECT, spread, false}, {"counts", MAP, OBJECT, spread, false},
    {"exclusive", MAP, OBJECT, spread, false}, {"call_ns", MAP, OBJECT, spread, false},
    {"slowest", ONE, OBJECT, slowest_rank, false}, {"each", LIST, OBJECT, one_rank, false},
    {"missing", LIST, OBJECT, rank_run, false}, {"left_out", LIST, OBJECT, left_out, false}, {0}};

#define RANKS {"ranks", ONE, OBJECT, ranks, false}

static const struct field job[] = {
    OPTIONAL("rank", WHOLE), OPTIONAL("size", WHOLE), OPTIONAL("launcher", TEXT), OPTIONAL("id", TEXT),
    OPTIONAL("started_at", WHOLE), OPTIONAL("ended_at", WHOLE), OPTIONAL("forked", FLAG), {0}};

static const struct field summary[] = {
    OPTIONAL("calls", AMOUNT), OPTIONAL("open", AMOUNT), OPTIONAL("share", AMOUNT),
    OPTIONAL("inclusive_share", AMOUNT), OPTIONAL("tid", AMOUNT), OPTIONAL("merged", AMOUNT),
    FIGURES("counts"), FIGURES("exclusive"), FIGURES("inside"), FIGURES("metrics"), RANKS, {0}};

static const struct field size_class[] = {
    REQUIRED("from", WHOLE), REQUIRED("to", WHOLE), REQUIRED("calls", AMOUNT), OPTIONAL("open", AMOUNT),
    OPTIONAL("share", AMOUNT), FIGURES("counts"), FIGURES("metrics"),
    {"call_ns", MAP, AMOUNT, NULL, false}, RANKS, {0}};

static const struct field call_histogram[] = {
    {"edges_ns", LIST, AMOUNT, NULL, true}, {"calls", LIST, AMOUNT, NULL, true}, {0}};

static const struct field region[] = {
    {"sizes", LIST, OBJECT, size_class, false}, RANKS,
    {"call_histogram", ONE, OBJECT, call_histogram, false},
    REQUIRED("name", TEXT), REQUIRED("calls", AMOUNT), OPTIONAL("parent", TEXT),
    OPTIONAL("open", AMOUNT), OPTIONAL("share", AMOUNT), OPTIONAL("inclusive_share", AMOUNT),
    FIGURES("counts"), FIGURES("exclusive"), FIGURES("metrics"),
    {"call_ns", MAP, AMOUNT, NULL, false}, {"threads", LIST, OBJECT, summary, false}, {0}};

static const struct field series[] = {
    OPTIONAL("start_unix_ns", WHOLE),
    REQUIRED("name", TEXT), OPTIONAL("dropped", AMOUNT), {"time_ns", LIST, AMOUNT, NULL, true},
    {"counts", MAP, OBJECT, column, false}, {"metrics", MAP, OBJECT, column, false}, {0}};

#define SAMPLES REQUIRED("samples", WHOLE), OPTIONAL("plain_samples", WHOLE)
#define ROWS(key, fields) {key, LIST, OBJECT, fields, false}

static const struct field label[] = {
    REQUIRED("name", TEXT), OPTIONAL("size_from", WHOLE), OPTIONAL("size_to", WHOLE), {0}};

static const struct field timeline_thread[] = {
    REQUIRED("tid", WHOLE), OPTIONAL("name", TEXT), OPTIONAL("dropped", WHOLE),
    OPTIONAL("merged", WHOLE), {"label_index", LIST, WHOLE, NULL, true},
    {"start_ns", LIST, WHOLE, NULL, true}, {"duration_ns", LIST, WHOLE, NULL, true},
    {"open_index", LIST, WHOLE, NULL, false}, {0}};

static const struct field timeline_process[] = {
    REQUIRED("pid", WHOLE), OPTIONAL("name", TEXT), OPTIONAL("limit", WHOLE),
    OPTIONAL("under_translation", FLAG), OPTIONAL("end_unseen", FLAG),
    {"threads", LIST, OBJECT, timeline_thread, true}, {0}};

static const struct field timeline[] = {
    OPTIONAL("start_unix_ns", WHOLE), {"labels", LIST, OBJECT, label, true},
    {"processes", LIST, OBJECT, timeline_process, true}, {0}};

static const struct field module[] = {OPTIONAL("path", TEXT), OPTIONAL("build_id", TEXT), {0}};

static const struct field excerpt[] = {
    REQUIRED("file_index", WHOLE), REQUIRED("line", WHOLE), {"text", LIST, TEXT, NULL, true}, {0}};

static const struct field instruction[] = {REQUIRED("offset", WHOLE), REQUIRED("text", TEXT), {0}};

static const struct field function[] = {
    REQUIRED("name", TEXT), OPTIONAL("module", TEXT), SAMPLES, OPTIONAL("inclusive_samples", WHOLE),
    OPTIONAL("module_index", WHOLE), OPTIONAL("address", TEXT), OPTIONAL("file_index", WHOLE),
    OPTIONAL("line", WHOLE), ROWS("source", excerpt), ROWS("assembly", instruction),
    {"notes", LIST, TEXT, NULL, false}, RANKS, {0}};

static const struct field line[] = {
    REQUIRED("function_index", WHOLE), OPTIONAL("file_index", WHOLE), OPTIONAL("line", WHOLE),
    SAMPLES, OPTIONAL("inlined", TEXT), OPTIONAL("caller_index", WHOLE), {0}};

static const struct field address[] = {
    REQUIRED("address", TEXT), REQUIRED("line_index", WHOLE), SAMPLES, {0}};

static const struct field stacks[] = {
    {"caller_index", LIST, WHOLE_OR_NULL, NULL, true}, {"address_index", LIST, WHOLE, NULL, true},
    {"samples", LIST, WHOLE, NULL, true}, {0}};

static const struct field variable[] = {
    REQUIRED("name", TEXT), OPTIONAL("module", TEXT), REQUIRED("samples", WHOLE),
    OPTIONAL("address", TEXT), OPTIONAL("bytes", AMOUNT), {0}};

static const struct field profile[] = {
    REQUIRED("event", TEXT), OPTIONAL("source", TEXT), OPTIONAL("unit", TEXT),
    REQUIRED("period", WHOLE), OPTIONAL("attribution", TEXT), OPTIONAL("method", TEXT),
    OPTIONAL("note", TEXT), SAMPLES, OPTIONAL("lost", WHOLE), OPTIONAL("throttled", WHOLE),
    OPTIONAL("cut_stacks", WHOLE), ROWS("modules", module), ROWS("functions", function),
    {"files", LIST, TEXT, NULL, false}, ROWS("lines", line), ROWS("addresses", address),
    {"stacks", ONE, OBJECT, stacks, false}, ROWS("data", variable), {0}};

static const struct field statistics[] = {
    REQUIRED("runs", WHOLE), REQUIRED("min", AMOUNT), REQUIRED("max", AMOUNT), OPTIONAL("q1", AMOUNT),
    OPTIONAL("q3", AMOUNT), OPTIONAL("mad", AMOUNT), OPTIONAL("low", AMOUNT), OPTIONAL("high", AMOUNT),
    OPTIONAL("outliers", WHOLE), OPTIONAL("drift", AMOUNT), {"histogram", LIST, WHOLE, NULL, false},
    {0}};

static const struct field comparison[] = {
    REQUIRED("ratio", AMOUNT_OR_NULL), REQUIRED("verdict", TEXT), OPTIONAL("low", AMOUNT_OR_NULL),
    OPTIONAL("high", AMOUNT_OR_NULL), OPTIONAL("confidence", AMOUNT), OPTIONAL("method", TEXT), {0}};

#define SUMMARISED FIGURES("counts"), FIGURES("metrics"), \
    {"statistics", MAP, OBJECT, statistics, false}, {"comparison", MAP, OBJECT, comparison, false}
#define ENDING OPTIONAL("exit_status", AMOUNT), OPTIONAL("signal", TEXT)

static const struct field benchmark_region[] = {
    REQUIRED("name", TEXT), REQUIRED("calls", AMOUNT), SUMMARISED, {0}};

static const struct field jvm_threads[] = {REQUIRED("name", TEXT), FIGURES("counts"), {0}};

static const struct field run[] = {
    OPTIONAL("round", WHOLE), OPTIONAL("calls", WHOLE), FIGURES("counts"), ENDING,
    ROWS("regions", benchmark_region), ROWS("jvm", jvm_threads), {0}};

static const struct field benchmark[] = {
    {"command", LIST, TEXT, NULL, false}, OPTIONAL("function", TEXT), OPTIONAL("label", TEXT),
    OPTIONAL("parameters", OBJECT), SUMMARISED, ENDING, ROWS("regions", benchmark_region),
    ROWS("runs", run), {0}};

static const struct field cache[] = {REQUIRED("bytes", WHOLE), REQUIRED("ways", WHOLE), {0}};
static const struct field tlb[] = {REQUIRED("entries", WHOLE), REQUIRED("ways", WHOLE), {0}};

static const struct field cache_model[] = {
    REQUIRED("geometry", TEXT), OPTIONAL("line_bytes", WHOLE), OPTIONAL("page_bytes", WHOLE),
    {"l1d", ONE, OBJECT, cache, false}, {"l1i", ONE, OBJECT, cache, false},
    {"l2", ONE, OBJECT, cache, false}, {"llc", ONE, OBJECT, cache, false},
    {"dtlb", ONE, OBJECT, tlb, false}, {"stall_cycles", MAP, AMOUNT, NULL, false}, {0}};

static const struct field document[] = {
    {"job", ONE, OBJECT, job, false}, RANKS,
    {"timeline", ONE, OBJECT, timeline, false},
    ROWS("benchmarks", benchmark), OPTIONAL("conditions", OBJECT), OPTIONAL("interrupted", FLAG),
    {"profile", ONE, OBJECT, profile, false}, {"cache_model", ONE, OBJECT, cache_model, false},
    OPTIONAL("machine", OBJECT), {"command", LIST, TEXT, NULL, false}, OPTIONAL("pid", AMOUNT),
    OPTIONAL("exit_status", AMOUNT), OPTIONAL("signal", TEXT), FIGURES("counts"),
    FIGURES("metrics"), {"regions", LIST, OBJECT, region, false},
    {"regions_total", ONE, OBJECT, summary, false}, {"probe_cost", ONE, OBJECT, summary, false},
    {"series", LIST, OBJECT, series, false}, {"warnings", LIST, TEXT, NULL, false}, {0}};
// clang-format on

/* Where a value is, for the message. */
struct path {
    const struct path *above;
    const char *key; /* NULL in a list */
    size_t index;
};

static void spell(const struct path *path, char *text, size_t size) {
    if (path->above)
        spell(path->above, text, size);
    size_t used = strlen(text);
    if (path->key)
        snprintf(text + used, size - used, "%s%s", used ? "." : "", path->key);
    else
        snprintf(text + used, size - used, "[%zu]", path->index);
}

static int fail_at(const struct path *path, const char *fault) {
    char text[256] = "";
    spell(path, text, sizeof text);
    return FAIL(EBADMSG, "it is damaged: %s %s", text, fault);
}

static int check_fields(json_t *object, const struct field *fields, const struct path *above);

/* Some tools write a large whole number as a real. */
static bool is_whole(const json_t *value) {
    double real = json_real_value(value);
    if (json_is_integer(value))
        return json_integer_value(value) >= 0;
    return json_is_real(value) && real >= 0 && real < 0x1p64 && real == floor(real);
}

static int check_value(json_t *value, const struct field *field, const struct path *path) {
    if (field->type == WHOLE || field->type == WHOLE_OR_NULL)
        return is_whole(value) || (field->type == WHOLE_OR_NULL && json_is_null(value))
                   ? 0
                   : fail_at(path, "is not a whole number of 0 or more");
    if (field->type == FLAG)
        return json_is_boolean(value) ? 0 : fail_at(path, "is not true or false");
    if (field->type == TEXT)
        return json_is_string(value) ? 0 : fail_at(path, "is not text");
    if (field->type == OBJECT)
        return json_is_object(value) ? check_fields(value, field->fields, path)
                                     : fail_at(path, "is not an object");
    if ((field->type == AMOUNT_OR_NULL && json_is_null(value)) ||
        (json_is_number(value) && json_number_value(value) >= 0))
        return 0;
    return fail_at(path, "is not a number of 0 or more");
}

static int check_field(json_t *value, const struct field *field, const struct path *path) {
    if (!value)
        return field->is_required ? fail_at(path, "is missing") : 0;
    if (field->container == ONE)
        return check_value(value, field, path);
    if (field->container == LIST ? !json_is_array(value) : !json_is_object(value))
        return fail_at(path, field->container == LIST ? "is not a list" : "is not an object");
    int status = 0;
    for (size_t i = 0; status == 0 && i < json_array_size(value); i++)
        status = check_value(json_array_get(value, i), field, &(struct path){path, NULL, i});
    for (void *at = json_object_iter(value); status == 0 && at;
         at = json_object_iter_next(value, at))
        status = check_value(json_object_iter_value(at), field,
                             &(struct path){path, json_object_iter_key(at), 0});
    return status;
}

static int check_fields(json_t *object, const struct field *fields, const struct path *above) {
    int status = 0;
    for (const struct field *field = fields; status == 0 && field && field->key; field++)
        status = check_field(json_object_get(object, field->key), field,
                             &(struct path){above, field->key, 0});
    return status;
}

/* A column that had lost a value would show the later ones against the wrong times. */
static int check_lengths(const json_t *samples, const char *key, const struct path *above) {
    const char *name;
    json_t *figures;
    json_object_foreach (json_object_get(samples, key), name, figures)
        if (json_array_size(json_object_get(figures, "values")) !=
            json_array_size(json_object_get(samples, "time_ns")))
            return fail_at(&(struct path){&(struct path){above, key, 0}, name, 0},
                           "does not have one value for each time");
    return 0;
}

static int check_histograms(const json_t *regions) {
    for (size_t i = 0; i < json_array_size(regions); i++) {
        const json_t *histogram = json_object_get(json_array_get(regions, i), "call_histogram");
        size_t bins = json_array_size(json_object_get(histogram, "calls"));
        struct path list = {NULL, "regions", 0}, row = {&list, NULL, i};
        if (histogram && json_array_size(json_object_get(histogram, "edges_ns")) != bins + 1)
            return fail_at(&(struct path){&row, "call_histogram", 0},
                           "does not have one more edge than it has bins");
        if (bins > WIDEST_PLOT)
            return fail_at(&(struct path){&row, "call_histogram", 0}, "has too many bins");
    }
    return 0;
}

int th_result_check_shape(json_t *result) {
    int status = check_fields(result, document, NULL);
    status = status ?: check_histograms(json_object_get(result, "regions"));
    status = status ?: th_timeline_check(json_object_get(result, "timeline"));
    const json_t *all = json_object_get(result, "series");
    for (size_t i = 0; status == 0 && i < json_array_size(all); i++) {
        struct path list = {NULL, "series", 0}, path = {&list, NULL, i};
        status = check_lengths(json_array_get(all, i), "counts", &path)
                     ?: check_lengths(json_array_get(all, i), "metrics", &path);
    }
    return status;
}
