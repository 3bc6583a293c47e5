#include "diff/gate_scope.h"

#include "base/error.h"
#include "base/text.h"
#include "diff/event_names.h"
#include "diff/function_stem.h"
#include "result/document.h"

#include <fnmatch.h>
#include <string.h>

bool th_row_is(const json_t *row, const char *key, const char *text) {
    const char *own = json_string_value(json_object_get(row, key));
    return own && strcmp(own, text) == 0;
}

/* The values that `key` has in any row, as the keys of an object, each with one such row. */
static json_t *values_of(const json_t *diff, const char *key) {
    json_t *values = json_object(), *subject, *row;
    size_t i, j;
    json_array_foreach (json_object_get(diff, "subjects"), i, subject)
        json_array_foreach (json_object_get(subject, "rows"), j, row)
            if (json_object_get(row, key))
                json_object_set_new(values, th_json_get_text(row, key), json_incref(row));
    return values;
}

static const char *find_name(json_t *names, const char *typed) {
    const char *name;
    json_t *value;
    void *exact = json_object_iter_at(names, typed);
    if (exact)
        return json_object_iter_key(exact);
    json_object_foreach (names, name, value)
        if (th_same_name(name, typed))
            return name;
    return NULL;
}

static struct th_nearest nearest_name(json_t *names, const char *typed) {
    struct th_nearest nearest = {.typed = typed};
    const char *name;
    json_t *value;
    json_object_foreach (names, name, value)
        th_nearest_offer(&nearest, name);
    return nearest;
}

static int fail_missing(const json_t *diff, json_t *events, const char *typed, bool is_known) {
    json_auto_t *metrics = values_of(diff, "metric");
    if (find_name(metrics, typed))
        return FAIL(EINVAL, "%.80s is a metric, whose rise may be good or bad; gate on its events",
                    typed);
    if (is_known || json_object_size(events) == 0)
        return FAIL(ENODATA,
                    "%.80s is missing from both results; ask for it with -e, or with "
                    "TALLYHO_EVENTS for a program's own regions",
                    typed);
    return FAIL(ENOENT, "\"%.80s\" is missing from both results; the nearest event in them is %s",
                typed, nearest_name(events, typed).best);
}

/* By that name, or by its other spelling if the two are one event. */
static const char *find_spelling(json_t *events, const char *name) {
    char other[EVENT_NAME_SIZE];
    th_other_spelling(name, other);
    const char *found = find_name(events, name), *twin = find_name(events, other);
    if (found || !twin)
        return found;
    const json_t *row = json_object_get(events, twin);
    return th_counts_user_mode(json_object_get(row, "new") ?: json_object_get(row, "old")) ? twin
                                                                                           : NULL;
}

/* The results' own spelling comes first: they may be from a CPU whose events this one lacks. */
static int find_event(const json_t *diff, const char *typed, struct th_scope *scope) {
    json_auto_t *events = values_of(diff, "event");
    const char *found = find_spelling(events, typed);
    struct th_events known = {0};
    bool is_known = !found && th_events_add(&known, typed, false) == 0 && known.count == 1;
    if (is_known && known.each)
        found = find_spelling(events, known.each->name);
    snprintf(scope->event, sizeof scope->event, "%s", found ?: "");
    th_events_free(&known);
    return found ? 0 : fail_missing(diff, events, typed, is_known);
}

static bool names(const struct th_scope *scope, const json_t *name) {
    const char *text = json_string_value(name);
    return text &&
           (scope->is_pattern ? fnmatch(scope->name, text, 0) : strcmp(scope->name, text)) == 0;
}

/* A function answers to its name from any build. */
static bool names_function(const struct th_scope *scope, const json_t *row) {
    if (scope->is_pattern || !th_row_is(row, "kind", "function"))
        return false;
    json_auto_t *typed = th_function_stem(scope->name);
    json_auto_t *own = th_function_stem(th_json_get_text(row, "name"));
    return json_equal(typed, own);
}

bool th_scope_has(const struct th_scope *scope, const json_t *subject, const json_t *row) {
    if (!scope->name)
        return th_row_is(row, "kind", "total");
    if (json_object_get(row, "name"))
        return (!scope->kind || th_row_is(row, "kind", scope->kind)) &&
               (names(scope, json_object_get(row, "name")) || names_function(scope, row));
    /* A bare pattern leaves out totals, or it could pass on them when no region has the event. */
    bool takes_benchmarks =
        scope->kind ? strcmp(scope->kind, "benchmark") == 0 : !scope->is_pattern;
    return takes_benchmarks && json_object_get(subject, "benchmark") &&
           th_row_is(row, "kind", "total") &&
           (names(scope, json_object_get(subject, "old")) ||
            names(scope, json_object_get(subject, "new")));
}

static bool has_any(const json_t *diff, const struct th_scope *scope) {
    json_t *subject, *row;
    size_t i, j;
    json_array_foreach (json_object_get(diff, "subjects"), i, subject)
        json_array_foreach (json_object_get(subject, "rows"), j, row)
            if (th_scope_has(scope, subject, row))
                return true;
    return false;
}

/* A real name wins over any other reading, so that "operator*" and "series::add" can be gated. */
static void find_place(const json_t *diff, const char *place, struct th_scope *scope) {
    static const char *const kinds[] = {"region", "function", "series", "benchmark"};
    scope->name = place;
    if (has_any(diff, scope))
        return;
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        const char *rest = th_starts_with(place, kinds[i]) ? place + strlen(kinds[i]) : "";
        if (rest[0] == ':' && rest[1] != ':') {
            scope->kind = kinds[i];
            scope->name = rest + 1 + strspn(rest + 1, " ");
        }
    }
    scope->is_pattern = strchr(scope->name, '*') && !has_any(diff, scope);
}

static int fail_no_place(const json_t *diff, const char *place, const char *name) {
    json_auto_t *all = values_of(diff, "name");
    if (json_object_size(all) == 0)
        return FAIL(ENOENT,
                    "nothing matches \"%.200s\": the results have no regions, series or "
                    "functions",
                    place);
    return FAIL(ENOENT, "nothing matches \"%.200s\" in either result; the nearest name is \"%s\"",
                place, nearest_name(all, name).best);
}

int th_scope_find(const json_t *diff, const struct th_gate *gate, struct th_scope *scope) {
    *scope = (struct th_scope){0};
    if (gate->place)
        find_place(diff, gate->place, scope);
    else if (!has_any(diff, scope))
        *scope = (struct th_scope){.name = "*", .is_pattern = true, .is_implied = true};
    int status = find_event(diff, gate->event, scope);
    if (status == 0 && gate->place && !has_any(diff, scope))
        return fail_no_place(diff, gate->place, scope->name);
    return status;
}
