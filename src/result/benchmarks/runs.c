#include "result/benchmarks/runs.h"

#include "base/error.h"
#include "base/shortage.h"
#include "result/document.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool has_value(const json_t *figure) {
    return json_is_number(json_object_get(figure, "value"));
}

static bool has_text(const json_t *figure, const char *key, const char *text) {
    return strcmp(th_json_get_text(figure, key), text) == 0;
}

bool th_json_figures_alike(const json_t *a, const json_t *b) {
    return has_text(a, "source", th_json_get_text(b, "source")) &&
           has_text(a, "unit", th_json_get_text(b, "unit")) &&
           th_json_is_under_translation(a) == th_json_is_under_translation(b);
}

/* A doubt about one run is a doubt about their median. */
static int directness(const json_t *figure) {
    if (!has_value(figure))
        return figure ? 1 : 0;
    return th_json_is_under_translation(figure) ? 2 : json_object_get(figure, "note") ? 4 : 3;
}

json_t *th_runs_events(const json_t *runs) {
    json_t *events = json_object(), *figure;
    const char *event;
    for (size_t i = 0; i < json_array_size(runs); i++)
        json_object_foreach (json_object_get(json_array_get(runs, i), "counts"), event, figure)
            if (directness(figure) > directness(json_object_get(events, event)))
                json_object_set_nocheck(events, event, figure);
    return events;
}

int th_run_values_read(const json_t *runs, const char *event, const json_t *figure,
                       struct th_run_values *column) {
    double *values = th_needed(calloc(json_array_size(runs) + 1, sizeof *values));
    uint64_t *rounds = th_needed(calloc(json_array_size(runs) + 1, sizeof *rounds));
    *column = (struct th_run_values){{values, rounds, 0}, 1};
    if (!values || !rounds)
        return FAIL_MEMORY();
    bool has_rounds = true;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        const json_t *own = json_object_get(json_object_get(run, "counts"), event);
        if (!has_value(own) || !th_json_figures_alike(own, figure))
            continue;
        const json_t *coverage = json_object_get(own, "coverage");
        if (coverage)
            column->coverage = MIN(column->coverage, json_number_value(coverage));
        has_rounds &= json_object_get(run, "round") != NULL;
        rounds[column->sample.count] = th_json_get_whole(run, "round");
        values[column->sample.count++] = json_number_value(json_object_get(own, "value"));
    }
    if (!has_rounds) {
        free(rounds);
        column->sample.rounds = NULL;
    }
    return 0;
}

void th_run_values_free(struct th_run_values *column) {
    free((void *)(uintptr_t)column->sample.values);
    free((void *)(uintptr_t)column->sample.rounds);
}

json_t *th_runs_by_region(const json_t *runs) {
    json_t *by_name = json_object(), *region;
    size_t index;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        json_array_foreach (json_object_get(run, "regions"), index, region) {
            json_t *own = json_copy(region);
            json_object_del(own, "round");
            json_object_set(own, "round", json_object_get(run, "round"));
            th_json_append(by_name, th_json_get_text(region, "name"), own);
        }
    }
    return by_name;
}

static bool counts_work(const char *event, const json_t *figure) {
    static const char *const retired[] = {"instructions", "branches", "loads", "stores", "flops"};
    if (has_text(figure, "source", th_origin_name(ORIGIN_HARDWARE)) && !strstr(event, ":k") &&
        !strstr(event, ":uk") && !json_object_get(figure, "coverage"))
        for (size_t i = 0; i < LENGTH(retired); i++)
            if (strncmp(event, retired[i], strlen(retired[i])) == 0)
                return true;
    return has_text(figure, "source", th_origin_name(ORIGIN_TRANSLATED)) ||
           has_text(figure, "source", th_origin_name(ORIGIN_MODELLED)) ||
           has_text(figure, "source", th_origin_name(ORIGIN_DECLARED));
}

int th_runs_compare(const struct th_runs_pair *pair, struct th_ratio_test *comparison) {
    struct th_run_values old = {0}, new = {0};
    int status = th_run_values_read(pair->old, pair->event, pair->figure, &old)
                     ?: th_run_values_read(pair->new, pair->event, pair->figure, &new);
    if (status == 0 && old.sample.count > 0 && new.sample.count > 0) {
        struct th_sample first = old.sample;
        first.rounds = pair->is_interleaved ? first.rounds : NULL;
        struct th_question question = {counts_work(pair->event, pair->figure), pair->figures};
        status = th_compare_samples(&first, &new.sample, question, comparison) ?: 1;
    }
    th_run_values_free(&old);
    th_run_values_free(&new);
    return status;
}

/* JSON has no infinity. */
static json_t *ratio_or_null(double ratio) {
    return isfinite(ratio) ? json_real(ratio) : json_null();
}

json_t *th_json_comparison(const struct th_ratio_test *comparison, const char *event,
                           const json_t *figure) {
    bool is_time = has_text(figure, "unit", th_unit_name(UNIT_NS)) || strcmp(event, "ticks") == 0;
    json_t *object = json_pack("{s:o}", "ratio", ratio_or_null(comparison->ratio));
    if (comparison->method != METHOD_NONE) {
        json_object_set_new(object, "low", ratio_or_null(comparison->low));
        json_object_set_new(object, "high", ratio_or_null(comparison->high));
        json_object_set_new(object, "method", json_string(th_method_name(comparison->method)));
    }
    if (comparison->confidence > 0)
        json_object_set_new(object, "confidence", json_real(comparison->confidence));
    json_object_set_new(object, "verdict",
                        json_string(th_verdict_words(comparison->verdict, is_time)));
    return object;
}

json_t *th_json_amount(double amount) {
    return amount < 0x1p63 && amount <= floor(amount) ? json_integer((json_int_t)amount)
                                                      : json_real(amount);
}
