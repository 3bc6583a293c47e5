#include "diff/diff.h"

#include "base/error.h"
#include "diff/event_names.h"
#include "diff/function_stem.h"
#include "diff/gate_scope.h"
#include "diff/match.h"
#include "diff/notes.h"
#include "diff/obstacles.h"
#include "diff/parts.h"
#include "diff/sampled.h"
#include "report/benchmarks/names.h"
#include "result/benchmarks/runs.h"
#include "result/benchmarks/summary.h"
#include "result/document.h"

#include <string.h>

enum { DIFF_VERSION = 1 };

/* One thing in both results. Either may be NULL. */
struct both {
    json_t *old, *new;
};

struct job {
    json_t *diff, *rows;
    struct both results, subjects, parts;
    size_t figures; /* how many are judged together with this part's */
    size_t sampled_functions;
};

static struct both members(struct both owners, const char *key) {
    return (struct both){json_object_get(owners.old, key), json_object_get(owners.new, key)};
}

/* An object with the keys of both, those of the old first. */
static json_t *all_keys(struct both objects) {
    json_t *all = json_object();
    json_object_update(all, objects.old);
    json_object_update(all, objects.new);
    return all;
}

/* null stands for a rise from 0. */
static json_t *change_percent(struct both values) {
    long double old = th_json_exact(values.old), new = th_json_exact(values.new);
    if (old <= 0)
        return new <= 0 ? json_real(0) : json_null();
    return json_real((double)(100 * (new - old) / old)) ?: json_null();
}

static json_t *obstacle_to(const struct job *job, const char *event, struct both figures) {
    struct both counts = members(job->parts, "counts");
    return th_figures_obstacle(
        event, (struct th_placed_figure){figures.old, counts.old, job->results.old},
        (struct th_placed_figure){figures.new, counts.new, job->results.new});
}

static int compare_figures(const struct job *job, json_t *row, const char *event,
                           struct both figures) {
    json_t *obstacle = obstacle_to(job, event, figures);
    if (obstacle)
        return json_object_set_new(row, "obstacle", obstacle) == 0 ? 0 : FAIL_MEMORY();
    json_object_set_new(row, "change_percent", change_percent(members(figures, "value")));
    th_compare_by_samples(row, figures.old, figures.new, job->sampled_functions);
    struct both runs = members(job->parts, "runs");
    struct th_runs_pair pair = {runs.old, runs.new, event, figures.old, false, job->figures};
    struct th_ratio_test comparison;
    int status = runs.old && runs.new ? th_runs_compare(&pair, &comparison) : 0;
    if (status > 0)
        json_object_set_new(row, "comparison", th_json_comparison(&comparison, event, figures.old));
    return MIN(status, 0);
}

/* A function that one profile lacks had no samples there, which may be by chance. */
static void compare_with_none(const struct job *job, json_t *row, const char *event,
                              struct both figures) {
    const json_t *profile =
        json_object_get(figures.old ? job->subjects.new : job->subjects.old, "profile");
    if (!profile || strcmp(th_json_get_text(profile, "event"), event) != 0)
        return;
    json_auto_t *none = th_sampled_figure(profile, 0);
    figures = (struct both){figures.old ?: none, figures.new ?: none};
    json_auto_t *obstacle = obstacle_to(job, event, figures);
    if (!obstacle)
        th_compare_by_samples(row, figures.old, figures.new, job->sampled_functions);
}

/* Only functions are matched under different names. */
static json_t *name_of(struct both parts) {
    struct both names = members(parts, "name");
    if (names.old && names.new && !json_equal(names.old, names.new))
        return th_function_stem(json_string_value(names.new));
    return json_incref(names.new ?: names.old);
}

static int add_row(const struct job *job, const char *event, struct both figures, bool is_metric) {
    const json_t *part = job->parts.new ?: job->parts.old;
    json_t *row =
        json_pack("{s:O, s:o*, s:O*, s:s, s:O*, s:O*}", "kind", json_object_get(part, "kind"),
                  "name", name_of(job->parts), "module", json_object_get(part, "module"),
                  is_metric ? "metric" : "event", event, "old", figures.old, "new", figures.new);
    if (json_array_append_new(job->rows, row) != 0)
        return FAIL_MEMORY();
    if (!figures.old || !figures.new) {
        json_object_set_new(row, "only_in", json_string(figures.old ? "old" : "new"));
        if (!job->parts.old || !job->parts.new)
            json_object_set_new(row, "unmatched", json_true());
        if (th_row_is(row, "kind", "function"))
            compare_with_none(job, row, event, figures);
        return 0;
    }
    if (!is_metric)
        th_note_figures(job->diff, event, figures.old, figures.new);
    return compare_figures(job, row, event, figures);
}

static int add_rows(const struct job *job, bool are_metrics) {
    struct both figures = members(job->parts, are_metrics ? "metrics" : "counts");
    json_auto_t *all = all_keys(figures);
    int status = all ? 0 : FAIL_MEMORY();
    const char *event;
    json_t *figure;
    json_object_foreach (all, event, figure)
        status = status ?: add_row(job, event, members(figures, event), are_metrics);
    return status;
}

static int add_parts(struct job *job, struct both subjects) {
    json_auto_t *old = th_parts_of(subjects.old, subjects.new);
    json_auto_t *new = th_parts_of(subjects.new, subjects.old);
    json_auto_t *all = all_keys((struct both){old, new});
    size_t i, in_total = th_varying_figures(subjects.new), in_all = in_total;
    json_t *item;
    json_array_foreach (json_object_get(subjects.new, "regions"), i, item)
        in_all += th_varying_figures(item);

    job->subjects = subjects;
    job->sampled_functions = th_well_sampled_functions(old, new);

    int status = old && new &&all ? 0 : FAIL_MEMORY();
    const char *key;
    json_object_foreach (all, key, item) {
        job->parts = members((struct both){old, new}, key);
        job->figures = strcmp(th_json_get_text(item, "kind"), "total") == 0 ? in_total : in_all;
        status = status ?: add_rows(job, false) ?: add_rows(job, true);
    }
    return status ?: th_rank_functions(job->rows);
}

static int add_subject(struct job *job, struct both subjects) {
    json_t *entry = json_object();
    if (!th_json_append(job->diff, "subjects", entry))
        return FAIL_MEMORY();
    if (subjects.old)
        json_object_set_new(entry, "old", th_benchmark_name(subjects.old));
    if (subjects.new)
        json_object_set_new(entry, "new", th_benchmark_name(subjects.new));
    if (th_is_benchmark(subjects.old) || th_is_benchmark(subjects.new))
        json_object_set_new(entry, "benchmark", json_true());
    if (subjects.old && subjects.new)
        th_note_subjects(job->diff, subjects.old, subjects.new);
    job->rows = json_array();
    if (json_object_set_new(entry, "rows", job->rows) != 0)
        return FAIL_MEMORY();
    return th_spell_events_alike(subjects.old, subjects.new) ?: add_parts(job, subjects);
}

static json_t *side_object(const json_t *result, const char *path, const char *side) {
    return json_pack("{s:o, s:o*}", "path", th_json_text(path), "failure",
                     th_result_failure(result, side));
}

int th_diff_make(json_t *old, const char *old_path, json_t *new, const char *new_path,
                 json_t **diff) {
    json_auto_t *made = json_pack("{s:i, s:o, s:o, s:[], s:[]}", "tallyho_diff", DIFF_VERSION,
                                  "old", side_object(old, old_path, "old"), "new",
                                  side_object(new, new_path, "new"), "notes", "subjects");
    json_auto_t *before = th_subjects_of(old), *after = th_subjects_of(new);
    json_auto_t *pairs = th_subjects_match(before, after);
    int status = made && before && after && pairs ? 0 : FAIL_MEMORY();
    struct job job = {.diff = made, .results = {old, new}};
    th_note_results(made, old, new);
    size_t i;
    json_t *pair;
    json_array_foreach (pairs, i, pair)
        status = status
                     ?: add_subject(&job, (struct both){json_object_get(pair, "old"),
                                                        json_object_get(pair, "new")});
    *diff = status == 0 ? json_incref(made) : NULL;
    return status;
}
