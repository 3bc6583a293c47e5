#include "diff/obstacles.h"

#include "base/text.h"
#include "result/document.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

static bool has_source(const json_t *figure, enum th_origin origin) {
    return strcmp(th_json_get_text(figure, "source"), th_origin_name(origin)) == 0;
}

static json_t *own_obstacle(const json_t *figure, const char *side) {
    const char *reason = th_json_get_text(figure, "reason");
    if (!json_is_number(json_object_get(figure, "value")) || has_source(figure, ORIGIN_UNAVAILABLE))
        return json_sprintf("it is unavailable in the %s result%s%s", side, *reason ? ": " : "",
                            reason);
    if (json_object_get(figure, "incomplete"))
        return json_sprintf("it is incomplete in the %s result: %s", side,
                            th_json_get_text(figure, "incomplete"));
    return NULL;
}

static json_t *difference_in(const char *key, const json_t *old, const json_t *new,
                             const char *remedy) {
    const char *before = th_json_get_text(old, key), *after = th_json_get_text(new, key);
    if (strcmp(before, after) == 0)
        return NULL;
    return json_sprintf("its %s is %s in the old result and %s in the new; %s", key,
                        *before ? before : "not given", *after ? after : "not given", remedy);
}

static json_t *method_obstacle(const json_t *old, const json_t *new) {
    bool old_is_sampled = json_object_get(old, "period");
    if (old_is_sampled != (json_object_get(new, "period") != NULL))
        return json_sprintf("its sources differ: the %s result has it from samples, and the other "
                            "counted it; measure both in the same way",
                            old_is_sampled ? "old" : "new");
    return NULL;
}

/* The translator's memory is measured, so a peak that has a doubt is the program's own. */
static bool has_translation_in_it(const char *event, const json_t *figure) {
    return th_json_is_under_translation(figure) &&
           !(strcmp(event, "max-rss") == 0 && json_object_get(figure, "doubt"));
}

static json_t *translation_obstacle(const char *event, const json_t *old, const json_t *new) {
    bool in_old = has_translation_in_it(event, old), in_new = has_translation_in_it(event, new);
    if (!in_old && !in_new)
        return NULL;
    return json_sprintf("%s it under translation, whose own cost can hide or fake a change; "
                        "measure with `tallyho stat -r N`, `tallyho bench` or `--translate never`",
                        in_old && in_new ? "both results have"
                        : in_old         ? "the old result has"
                                         : "the new result has");
}

bool th_is_fixed_rate_estimate(const json_t *figure) {
    return has_source(figure, ORIGIN_ESTIMATED) &&
           fnmatch("CPU time at [0-9]*", th_json_get_text(figure, "note"), 0) == 0;
}

/* A metric has no note of its own, so it goes by the cycles beside it. */
static bool rests_on_fixed_rate(struct th_placed_figure placed) {
    const json_t *cycles =
        json_object_get(placed.counts, "cycles") ?: json_object_get(placed.counts, "cycles:u");
    return has_source(placed.figure, ORIGIN_ESTIMATED) &&
           th_is_fixed_rate_estimate(json_object_get(placed.figure, "note") ? placed.figure
                                                                            : cycles);
}

static json_t *estimate_obstacle(struct th_placed_figure old, struct th_placed_figure new) {
    if (rests_on_fixed_rate(old) == rests_on_fixed_rate(new))
        return NULL;
    return json_sprintf("the %s result is from a release that estimated cycles in another way, as "
                        "CPU time at a fixed rate; measure it again",
                        rests_on_fixed_rate(old) ? "old" : "new");
}

static const char *geometry_of(const json_t *model) {
    return !model ? "not given" : json_string_value(json_object_get(model, "geometry")) ?: "custom";
}

/* The branch predictor does not depend on the caches. */
static json_t *model_obstacle(const char *event, const json_t *figure, const json_t *old_result,
                              const json_t *new_result) {
    const json_t *old = json_object_get(old_result, "cache_model");
    const json_t *new = json_object_get(new_result, "cache_model");
    bool is_affected = has_source(figure, ORIGIN_MODELLED) && !th_starts_with(event, "branch");
    if (!is_affected || (!old && !new) || json_equal(old, new))
        return NULL;
    return json_sprintf("the cache models differ: %s in the old result and %s in the new; measure "
                        "both with the same --cache-model, events and release of tallyho",
                        geometry_of(old), geometry_of(new));
}

/* The rate is measured, so it is never quite the same twice. */
static json_t *clock_obstacle(const char *event, const json_t *old_result,
                              const json_t *new_result) {
    double old = th_document_clock_hz(old_result), new = th_document_clock_hz(new_result);
    if (strcmp(event, "ticks") != 0 || old <= 0 || new <= 0 || fabs(new - old) <= old / 200)
        return NULL;
    return json_sprintf("its units differ: the clock ticks at %.4g MHz in the old result and at "
                        "%.4g MHz in the new; use wall-time",
                        old / 1e6, new / 1e6);
}

json_t *th_figures_obstacle(const char *event, struct th_placed_figure old,
                            struct th_placed_figure new) {
    const json_t *before = old.figure, *after = new.figure;
    json_t *found = own_obstacle(before, "old") ?: own_obstacle(after, "new");
    found = found
                ?: difference_in("source", before, after,
                                 "measure both on one machine, with the same --translate");
    found =
        found ?: difference_in("unit", before, after, "measure both with one release of tallyho");
    found = found ?: method_obstacle(before, after);
    found = found ?: translation_obstacle(event, before, after);
    found = found ?: estimate_obstacle(old, new);
    found = found ?: model_obstacle(event, before, old.result, new.result);
    return found ?: clock_obstacle(event, old.result, new.result);
}

/* A result, a benchmark and a run all record their ending in the same way. */
json_t *th_result_failure(const json_t *result, const char *side) {
    static const char *const lists[] = {"benchmarks", "runs"};
    double status = json_number_value(json_object_get(result, "exit_status"));
    if (json_is_true(json_object_get(result, "interrupted")))
        return json_sprintf("the %s run was interrupted", side);
    if (json_object_get(result, "signal"))
        return json_sprintf("the %s run was killed by %s", side,
                            th_json_get_text(result, "signal"));
    if (status > 0)
        return json_sprintf("the %s run failed, with exit status %.0f", side, status);
    if (json_array_size(json_object_get(json_object_get(result, "ranks"), "missing")) > 0)
        return json_sprintf("the %s run lacks some of its ranks", side);
    json_t *failure = NULL;
    for (size_t list = 0; list < LENGTH(lists); list++) {
        const json_t *items = json_object_get(result, lists[list]);
        for (size_t i = 0; !failure && i < json_array_size(items); i++)
            failure = th_result_failure(json_array_get(items, i), side);
    }
    return failure;
}
