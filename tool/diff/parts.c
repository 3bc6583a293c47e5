#include "diff/parts.h"

#include "diff/function_stem.h"
#include "result/benchmarks/runs.h"
#include "result/benchmarks/summary.h"
#include "result/document.h"

#include <string.h>

/* Only the fields whose shape was checked in such an object. `keys` ends with NULL. */
static json_t *known_fields(const json_t *object, const char *const *keys) {
    json_t *subject = json_object();
    for (; *keys; keys++)
        json_object_set(subject, *keys, json_object_get(object, *keys));
    return subject;
}

json_t *th_subjects_of(const json_t *result) {
    static const char *const of_benchmark[] = {"command", "function", "label",      "parameters",
                                               "counts",  "metrics",  "statistics", "regions",
                                               "runs",    NULL};
    static const char *const of_result[] = {"tallyho", "command",       "counts", "metrics",
                                            "regions", "regions_total", "series", "profile",
                                            "runs",    "statistics",    NULL};
    json_auto_t *benchmarks = th_benchmarks_completed(result);
    json_t *subjects = benchmarks ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(benchmarks); i++)
        json_array_append_new(subjects, known_fields(json_array_get(benchmarks, i), of_benchmark));
    bool has_own = json_object_size(json_object_get(result, "counts")) > 0 ||
                   json_array_size(json_object_get(result, "regions")) > 0 ||
                   json_array_size(json_object_get(result, "series")) > 0 ||
                   json_object_get(result, "profile");
    if (has_own || json_array_size(subjects) == 0)
        json_array_append_new(subjects, known_fields(result, of_result));
    return subjects;
}

bool th_is_benchmark(const json_t *subject) {
    return subject && !json_object_get(subject, "tallyho");
}

static json_t *new_part(const char *kind, const char *name) {
    return json_pack("{s:s, s:s*, s:{}}", "kind", kind, "name", name, "counts");
}

static json_t *counts_of(const json_t *owner) {
    return json_object_get(owner, "counts");
}

/* Namesakes are matched in their order. `seen` counts them. */
static json_t *add_part(json_t *parts, json_t *seen, const char *kind, const char *name) {
    json_auto_t *base = json_sprintf("%s %s", kind, name ?: "");
    uint64_t earlier = th_json_get_whole(seen, json_string_value(base));
    json_object_set_new(seen, json_string_value(base), th_json_number(earlier + 1));
    json_auto_t *key = json_sprintf("%zu %s", (size_t)earlier, json_string_value(base));
    json_object_set_new(parts, json_string_value(key), new_part(kind, name));
    return json_object_get(parts, json_string_value(key));
}

static void add_counts(json_t *part, json_t *counts, const char *incomplete) {
    const char *event;
    json_t *figure;
    json_object_foreach (counts, event, figure) {
        json_t *own = incomplete ? json_copy(figure) : json_incref(figure);
        if (incomplete)
            json_object_set_new(own, "incomplete", json_string(incomplete));
        json_object_set_new(counts_of(part), event, own);
    }
}

static void fill_region(json_t *part, const json_t *region) {
    json_object_set_new(
        counts_of(part), "calls",
        json_pack("{s:O, s:s}", "value", json_object_get(region, "calls"), "source", ""));
    bool is_open = json_number_value(json_object_get(region, "open")) > 0;
    add_counts(part, counts_of(region), is_open ? "a call of the region had not ended" : NULL);
}

/* The total of a series' column, which is unavailable if any sample is. */
static json_t *column_total(const char *event, json_t *column) {
    const json_t *values = json_object_get(column, "values");
    bool is_peak = strcmp(event, "max-rss") == 0, is_known = json_array_size(values) > 0;
    long double total = 0;
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        is_known &= json_is_number(value);
        total = is_peak ? MAX(total, th_json_exact(value)) : total + th_json_exact(value);
    }
    json_t *figure = json_copy(column);
    json_object_del(figure, "values");
    json_object_del(figure, "coverages");
    json_object_set_new(figure, "value", is_known ? th_json_long_amount(total) : json_null());
    if (!is_known && !json_object_get(figure, "reason"))
        json_object_set_new(figure, "reason", json_string("the series lacks some of its values"));
    return figure;
}

static void fill_series(json_t *part, const json_t *series) {
    json_auto_t *totals = json_object();
    const char *event;
    json_t *column;
    json_object_foreach (counts_of(series), event, column)
        json_object_set_new(totals, event, column_total(event, column));
    bool was_full = json_number_value(json_object_get(series, "dropped")) > 0;
    add_counts(part, totals, was_full ? "the series was full, and dropped samples" : NULL);
}

json_t *th_sampled_figure(const json_t *profile, long double samples) {
    json_t *period = json_object_get(profile, "period");
    json_t *figure = json_pack("{s:o, s:s, s:o, s:O}", "value",
                               th_json_long_amount(samples * th_json_exact(period)), "source",
                               th_json_get_text(profile, "source"), "samples",
                               th_json_long_amount(samples), "period", period);
    json_object_set(figure, "unit", json_object_get(profile, "unit"));
    json_object_set(figure, "under_translation", json_object_get(profile, "under_translation"));
    if (strcmp(th_json_get_text(profile, "source"), th_origin_name(ORIGIN_ESTIMATED)) == 0)
        json_object_set(figure, "note", json_object_get(profile, "note"));
    return figure;
}

static void add_samples(json_t *part, const json_t *profile, long double samples) {
    const char *event = th_json_get_text(profile, "event");
    samples += th_json_exact(json_object_get(json_object_get(counts_of(part), event), "samples"));
    json_object_set_new(counts_of(part), event, th_sampled_figure(profile, samples));
}

static json_t *modules_of(const json_t *subject) {
    json_t *modules = json_object(), *function;
    size_t i;
    json_array_foreach (json_object_get(json_object_get(subject, "profile"), "functions"), i,
                        function)
        json_object_set_new(modules, th_json_get_text(function, "module"), json_true());
    return modules;
}

/* Two builds of a program may have different file names, so a module tells functions apart only if
 * both profiles have it. Namesakes within a module are added up: their addresses do not last. So
 * are the copies and pieces that a compiler makes of a function. */
static void add_functions(json_t *parts, const json_t *profile, const json_t *other) {
    json_auto_t *other_modules = modules_of(other);
    size_t i;
    json_t *function;
    json_array_foreach (json_object_get(profile, "functions"), i, function) {
        const char *name = th_json_get_text(function, "name");
        const char *module = th_json_get_text(function, "module");
        const char *shared = json_object_get(other_modules, module) ? module : "";
        long double samples = th_json_exact(json_object_get(function, "samples"));
        if (samples <= 0) /* it is only a caller */
            continue;
        json_auto_t *stem = th_function_stem(name);
        json_auto_t *key = json_sprintf("function %zu %s%s", strlen(shared), shared,
                                        json_string_value(stem) ?: name);
        if (!json_object_get(parts, json_string_value(key)))
            json_object_set_new(parts, json_string_value(key), new_part("function", name));
        json_t *part = json_object_get(parts, json_string_value(key));
        if (strcmp(th_json_get_text(part, "name"), name) != 0)
            json_object_set(part, "name", stem);
        json_object_set(part, "module", json_object_get(function, "module"));
        add_samples(part, profile, samples);
    }
}

static void fill_total(json_t *part, const json_t *subject) {
    const json_t *profile = json_object_get(subject, "profile");
    add_counts(part, counts_of(subject), NULL);
    json_object_set(part, "metrics", json_object_get(subject, "metrics"));
    json_object_set(part, "runs", json_object_get(subject, "runs"));
    if (profile && !json_object_get(counts_of(part), th_json_get_text(profile, "event")))
        add_samples(part, profile,
                    th_json_exact(json_object_get(profile, "samples")) +
                        th_json_exact(json_object_get(profile, "lost")));
}

json_t *th_parts_of(const json_t *subject, const json_t *other) {
    json_t *parts = json_object(), *item;
    json_auto_t *seen = json_object();
    json_auto_t *region_runs = th_runs_by_region(json_object_get(subject, "runs"));
    size_t i;
    if (subject)
        fill_total(add_part(parts, seen, "total", NULL), subject);
    json_array_foreach (json_object_get(subject, "regions"), i, item) {
        json_t *part = add_part(parts, seen, "region", th_json_get_text(item, "name"));
        fill_region(part, item);
        json_object_set(part, "runs", json_object_get(region_runs, th_json_get_text(item, "name")));
    }
    if (json_object_get(subject, "regions_total") && json_object_get(other, "regions_total"))
        add_counts(add_part(parts, seen, "regions-total", NULL),
                   counts_of(json_object_get(subject, "regions_total")), NULL);
    json_array_foreach (json_object_get(subject, "series"), i, item)
        fill_series(add_part(parts, seen, "series", th_json_get_text(item, "name")), item);
    add_functions(parts, json_object_get(subject, "profile"), other);
    return parts;
}
