#include "diff/obstacles.h"

#include "base/text.h"
#include "results/document.h"

#include <math.h>
#include <string.h>

static json_t *own_obstacle(const json_t *figure, const char *side) {
    const char *reason = th_json_get_text(figure, "reason");
    if (!json_is_number(json_object_get(figure, "value")) ||
        strcmp(th_json_get_text(figure, "source"), th_origin_name(ORIGIN_UNAVAILABLE)) == 0)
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
    if (th_json_is_under_translation(old) != th_json_is_under_translation(new))
        return json_sprintf("only the %s result has it under translation, which slows the program; "
                            "measure both with the same events and --translate",
                            th_json_is_under_translation(old) ? "old" : "new");
    return NULL;
}

static const char *geometry_of(const json_t *model) {
    return !model ? "not given" : json_string_value(json_object_get(model, "geometry")) ?: "custom";
}

/* The branch predictor does not depend on the caches. Times under translation include the model's
 * own work. */
static json_t *model_obstacle(const char *event, const json_t *figure, const json_t *old_result,
                              const json_t *new_result) {
    const json_t *old = json_object_get(old_result, "cache_model");
    const json_t *new = json_object_get(new_result, "cache_model");
    bool is_modelled =
        strcmp(th_json_get_text(figure, "source"), th_origin_name(ORIGIN_MODELLED)) == 0;
    bool is_affected =
        th_json_is_under_translation(figure) || (is_modelled && !th_starts_with(event, "branch"));
    if (!is_affected || (!old && !new) || json_equal(old, new))
        return NULL;
    return json_sprintf("the cache models differ: %s in the old result and %s in the new; measure "
                        "both with the same --cache-model, events and release of tallyho",
                        geometry_of(old), geometry_of(new));
}

/* The rate is measured, so it is never quite the same twice. */
static json_t *clock_obstacle(const char *event, const json_t *old_result,
                              const json_t *new_result) {
    double old = th_result_clock_hz(old_result), new = th_result_clock_hz(new_result);
    if (strcmp(event, "ticks") != 0 || old <= 0 || new <= 0 || fabs(new - old) <= old / 200)
        return NULL;
    return json_sprintf("its units differ: the clock ticks at %.4g MHz in the old result and at "
                        "%.4g MHz in the new; use wall-time",
                        old / 1e6, new / 1e6);
}

json_t *th_figures_obstacle(const char *event, const json_t *old, const json_t *new,
                            const json_t *old_result, const json_t *new_result) {
    json_t *found = own_obstacle(old, "old") ?: own_obstacle(new, "new");
    found = found
                ?: difference_in("source", old, new,
                                 "measure both on one machine, with the same --translate");
    found = found ?: difference_in("unit", old, new, "measure both with one release of tallyho");
    found = found ?: method_obstacle(old, new);
    found = found ?: model_obstacle(event, old, old_result, new_result);
    return found ?: clock_obstacle(event, old_result, new_result);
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
