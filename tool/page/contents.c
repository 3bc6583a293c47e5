#include "contents.h"

#include "base/error.h"
#include "profile_contents.h"
#include "report/benchmarks/names.h"
#include "report/command_text.h"
#include "report/region_tree.h"
#include "result/benchmarks/runs.h"
#include "result/benchmarks/summary.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

/* Takes over `value`, which is NULL for want of memory. */
static int set(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0 ? 0 : FAIL_MEMORY();
}

/* Each region follows its parent, and has its "depth". */
static int order_regions(json_t *shown) {
    const json_t *regions = json_object_get(shown, "regions");
    if (!regions)
        return 0;
    struct th_tree_row *rows = th_region_tree(regions);
    json_auto_t *ordered = json_array();
    int status = rows ? 0 : FAIL_MEMORY();
    for (size_t i = 0; rows && status == 0 && i < json_array_size(regions); i++)
        status = json_array_append(ordered, rows[i].region) == 0
                     ? set(rows[i].region, "depth", th_json_number(rows[i].depth))
                     : FAIL_MEMORY();
    free(rows);
    return status ?: set(shown, "regions", json_incref(ordered));
}

/* Gives each count the "runs" that its median is from. */
static int add_runs(json_t *owner, const json_t *runs) {
    const char *event;
    json_t *figure;
    json_object_foreach (json_object_get(owner, "counts"), event, figure) {
        struct th_run_values column;
        int status = th_run_values_read(runs, event, figure, &column);
        if (status < 0)
            return status;
        json_t *values = json_array();
        for (size_t i = 0; i < column.sample.count; i++)
            json_array_append_new(values, th_json_amount(column.sample.values[i]));
        bool is_whole = json_array_size(values) == column.sample.count;
        th_run_values_free(&column);
        if (set(figure, "runs", values) < 0 || !is_whole)
            return FAIL_MEMORY();
    }
    return 0;
}

static int show_benchmark(json_t *benchmark) {
    const json_t *runs = json_object_get(benchmark, "runs");
    const json_t *regions = json_object_get(benchmark, "regions");
    json_auto_t *by_region = th_runs_by_region(runs);
    int status = set(benchmark, "name", th_benchmark_name(benchmark)) ?: add_runs(benchmark, runs);
    for (size_t i = 0; status == 0 && i < json_array_size(regions); i++) {
        json_t *region = json_array_get(regions, i);
        status = add_runs(region, json_object_get(by_region, th_json_get_text(region, "name")));
    }
    json_object_del(benchmark, "runs");
    return status;
}

static int show_benchmarks(json_t *shown) {
    if (!json_object_get(shown, "benchmarks"))
        return 0;
    int status =
        set(shown, "benchmarks", th_benchmarks_completed(shown))
            ?: set(shown, "conditions", th_settings_text(json_object_get(shown, "conditions")));
    const json_t *benchmarks = json_object_get(shown, "benchmarks");
    for (size_t i = 0; status == 0 && i < json_array_size(benchmarks); i++)
        status = show_benchmark(json_array_get(benchmarks, i));
    return status;
}

/* A copy to change. Of the large sections, it shares the series and lacks the others. */
static json_t *copy_result(json_t *result) {
    json_auto_t *copy = json_object();
    const char *key;
    json_t *value;
    json_object_foreach (result, key, value) {
        bool is_shared = strcmp(key, "series") == 0;
        if (strcmp(key, "profile") != 0 && strcmp(key, "timeline") != 0 &&
            set(copy, key, is_shared ? json_incref(value) : json_deep_copy(value)) < 0)
            return NULL;
    }
    return json_incref(copy);
}

static int add_result(json_t *contents, json_t *result, const char *name) {
    json_t *shown = copy_result(result), *profile = json_object_get(result, "profile");
    if (!th_json_append(contents, "results", shown))
        return FAIL_MEMORY();
    int status = set(shown, "path", th_json_text(name))
                     ?: set(shown, "command",
                            th_json_printed(th_put_command, json_object_get(result, "command")));
    status = status ?: order_regions(shown) ?: show_benchmarks(shown);
    if (status < 0 || !profile)
        return status;
    return set(shown, "profile", json_object())
               ?: profile_contents(profile, json_object_get(shown, "profile"));
}

/* Each row gains its "change" in words. */
static int add_diff(json_t *contents, const struct th_diff *diff) {
    int status = set(contents, "diff", th_record_to_json(&th_diff_shape, diff));
    size_t i, j;
    json_t *subject, *row;
    json_array_foreach (json_object_get(json_object_get(contents, "diff"), "subjects"), i, subject)
        json_array_foreach (json_object_get(subject, "rows"), j, row)
            status = status
                         ?: set(row, "change",
                                json_string(th_change_text(&diff->subjects.at[i].rows.at[j]).text));
    return status;
}

static json_t *meanings(void) {
    json_t *all = json_object();
    for (const struct th_metric *metric = th_metrics; metric->name; metric++)
        json_object_set_new(all, metric->name, json_string(metric->meaning));
    return all;
}

int page_contents(json_t *result, json_t *new, char *const *names, const struct th_diff *diff,
                  json_t **contents) {
    *contents = json_object();
    int status = set(*contents, "meanings", meanings()) ?: add_result(*contents, result, names[0]);
    if (status < 0 || !new)
        return status;
    return add_result(*contents, new, names[1]) ?: add_diff(*contents, diff);
}
