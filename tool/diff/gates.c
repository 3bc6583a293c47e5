#include "diff/gates.h"

#include "base/text.h"
#include "diff/change_text.h"
#include "diff/gate_scope.h"
#include "diff/notes.h"
#include "diff/sampled.h"
#include "report/benchmarks/cells.h"
#include "result/document.h"

#include <string.h>
#include <tallyho.h>

static const char *const outcome_names[] = {"within", "over", "refused"};

struct trial {
    json_t *diff, *findings;
    const struct th_gate *gate;
    struct th_scope scope;
    enum th_outcome outcome;
    size_t checked, skipped, too_rare, undersampled;
    long double all_samples; /* of the subject's functions, in both results */
};

/* Takes over `text`. */
static void add_finding(struct trial *trial, enum th_outcome outcome, json_t *text) {
    trial->outcome = MAX(trial->outcome, outcome);
    json_array_append_new(trial->findings,
                          json_pack("{s:s, s:o}", "outcome", outcome_names[outcome], "text", text));
}

static const char *subject_name(const json_t *subject) {
    return th_json_get_text(subject, json_object_get(subject, "new") ? "new" : "old");
}

/* As in: instructions in region "solve" of "./solver". */
static json_t *what_of(const struct trial *trial, const json_t *subject, const json_t *row) {
    bool has_several = json_array_size(json_object_get(trial->diff, "subjects")) > 1;
    json_auto_t *owner =
        has_several ? json_sprintf(" of \"%s\"", subject_name(subject)) : json_string("");
    if (!json_object_get(row, "name"))
        return json_sprintf("%s%s", trial->scope.event, json_string_value(owner));
    return json_sprintf("%s in %s \"%s\"%s", trial->scope.event, th_json_get_text(row, "kind"),
                        th_json_get_text(row, "name"), json_string_value(owner));
}

static const json_t *value_of(const json_t *row, const char *side) {
    return json_object_get(json_object_get(row, side), "value");
}

static bool is_over(const struct trial *trial, const json_t *row) {
    return th_is_over(value_of(row, "old"), value_of(row, "new"), trial->gate->limit);
}

static double limit_ratio(const struct trial *trial) {
    return 1 + th_limit_percent(trial->gate->limit) / 100;
}

/* The gate goes by the figures, so it says when their noise leaves room for the other answer. */
static json_t *doubt_of(const struct trial *trial, const json_t *row) {
    const json_t *comparison = json_object_get(row, "comparison");
    const json_t *low = json_object_get(comparison, "low");
    const json_t *high = json_object_get(comparison, "high");
    double limit = limit_ratio(trial);
    if (!json_is_number(low) || json_equal(low, high) || json_real_value(low) > limit ||
        (json_is_number(high) && json_real_value(high) <= limit))
        return json_string("");
    return json_sprintf("; the %s are too noisy to be sure, with a ratio from %s to %s",
                        th_has_sampling_noise(row) ? "samples" : "runs", th_ratio_text(low).text,
                        th_ratio_text(high).text);
}

static json_t *change_sentence(const struct trial *trial, const json_t *what, const json_t *row) {
    const char *unit = th_json_get_text(json_object_get(row, "old"), "unit");
    struct th_sheet_number old = th_sheet_number(value_of(row, "old"), unit);
    struct th_sheet_number new = th_sheet_number(value_of(row, "new"), unit);
    json_auto_t *doubt = doubt_of(trial, row);
    return json_sprintf("%s went from %s to %s (%s)%s", json_string_value(what), th_trim(old.text),
                        th_trim(new.text), th_change_text(row).text, json_string_value(doubt));
}

/* Any profile has functions with a handful of samples, which must not stop a gate on all of them.
 */
static void refuse_few_samples(struct trial *trial, const json_t *what, const json_t *row) {
    if (trial->scope.is_pattern && 100 * th_row_samples(row) < trial->all_samples) {
        trial->too_rare++;
        return;
    }
    if (trial->undersampled++ > 0)
        return;
    add_finding(trial, OUTCOME_REFUSED,
                json_sprintf("%s has too few samples for this limit: %.0Lf and %.0Lf allow a ratio "
                             "from %s to %s; profile with a shorter --period, or for longer",
                             json_string_value(what),
                             th_json_exact(th_json_get_in(row, "old", "samples")),
                             th_json_exact(th_json_get_in(row, "new", "samples")),
                             th_ratio_text(th_json_get_in(row, "comparison", "low")).text,
                             th_ratio_text(th_json_get_in(row, "comparison", "high")).text));
}

static void judge_row(struct trial *trial, const json_t *subject, const json_t *row) {
    json_auto_t *what = what_of(trial, subject, row);
    /* A pattern passes over what was added or removed, but not over a measurement left out. */
    if (trial->scope.is_pattern && json_object_get(row, "unmatched")) {
        trial->skipped++;
    } else if (json_object_get(row, "only_in")) {
        add_finding(trial, OUTCOME_REFUSED,
                    json_sprintf("%s is missing from the %s result", json_string_value(what),
                                 th_row_is(row, "only_in", "old") ? "new" : "old"));
    } else if (json_object_get(row, "obstacle")) {
        add_finding(trial, OUTCOME_REFUSED,
                    json_sprintf("%s cannot be compared: %s", json_string_value(what),
                                 th_json_get_text(row, "obstacle")));
    } else if (th_has_too_few_samples(row, limit_ratio(trial))) {
        refuse_few_samples(trial, what, row);
    } else {
        trial->checked++;
        if (is_over(trial, row) || !trial->scope.is_pattern)
            add_finding(trial, is_over(trial, row) ? OUTCOME_OVER : OUTCOME_WITHIN,
                        change_sentence(trial, what, row));
    }
}

/* A small region may rise a long way and leave the total within its limit. */
static void note_regions_over(const struct trial *trial, const json_t *subject) {
    size_t i;
    json_t *row;
    json_array_foreach (json_object_get(subject, "rows"), i, row)
        if (th_row_is(row, "kind", "region") && th_row_is(row, "event", trial->scope.event) &&
            json_object_get(row, "change_percent") && is_over(trial, row)) {
            th_diff_note(trial->diff,
                         "%s rose past the limit in region \"%s\" (%s), but the gate is on the "
                         "total; `%s@region:*` gates each region",
                         trial->scope.event, th_json_get_text(row, "name"),
                         th_change_text(row).text, trial->scope.event);
            return;
        }
}

static void judge_subject(struct trial *trial, const json_t *subject) {
    bool has_event = false;
    size_t i;
    json_t *row;
    trial->all_samples = 0;
    json_array_foreach (json_object_get(subject, "rows"), i, row)
        trial->all_samples += th_row_is(row, "kind", "function") ? th_row_samples(row) : 0;
    json_array_foreach (json_object_get(subject, "rows"), i, row)
        if (th_row_is(row, "event", trial->scope.event) &&
            th_scope_has(&trial->scope, subject, row)) {
            has_event = true;
            judge_row(trial, subject, row);
        }
    if (trial->scope.name)
        return;
    if (!has_event)
        add_finding(trial, OUTCOME_REFUSED,
                    json_sprintf("%s is missing from the totals of \"%s\"; `%s@*` gates it in "
                                 "regions, series and functions",
                                 trial->scope.event, subject_name(subject), trial->scope.event));
    note_regions_over(trial, subject);
}

static void sum_up(struct trial *trial) {
    const char *event = trial->scope.event;
    if (trial->undersampled > 1)
        add_finding(trial, OUTCOME_REFUSED,
                    json_sprintf("%zu functions in all have too few samples", trial->undersampled));
    if (trial->checked == 0 && trial->outcome == OUTCOME_WITHIN)
        add_finding(trial, OUTCOME_REFUSED,
                    json_sprintf("nothing that matches \"%s\" has %s%s in both results",
                                 trial->gate->place ?: "*",
                                 trial->too_rare ? "enough samples of " : "", event));
    else if (trial->scope.is_pattern && trial->outcome == OUTCOME_WITHIN)
        add_finding(trial, OUTCOME_WITHIN,
                    json_sprintf("%s is within the limit in %zu place%s", event, trial->checked,
                                 trial->checked == 1 ? "" : "s"));
    if (trial->scope.is_implied)
        th_diff_note(trial->diff, "the results have no totals, so a plain gate covers each region "
                                  "and series");
    if (trial->skipped > 0)
        th_diff_note(trial->diff, "the gate on %s@%s passed over %zu that only one result has",
                     event, trial->gate->place ?: "*", trial->skipped);
    if (trial->too_rare > 0)
        th_diff_note(
            trial->diff,
            "the gate on %s@%s passed over %zu with too few samples, each under 1%% of all", event,
            trial->gate->place ?: "*", trial->too_rare);
}

static void judge(struct trial *trial) {
    static const char *const sides[] = {"old", "new"};
    for (size_t i = 0; i < LENGTH(sides); i++) {
        const char *failure = th_json_get_text(json_object_get(trial->diff, sides[i]), "failure");
        if (*failure)
            add_finding(trial, OUTCOME_REFUSED,
                        json_sprintf("%s, so it may not have done all its work", failure));
    }
    if (th_scope_find(trial->diff, trial->gate, &trial->scope) < 0)
        add_finding(trial, OUTCOME_REFUSED, th_json_text(tallyho_error()));
    if (trial->outcome == OUTCOME_REFUSED)
        return;
    size_t i;
    json_t *subject;
    json_array_foreach (json_object_get(trial->diff, "subjects"), i, subject)
        judge_subject(trial, subject);
    sum_up(trial);
}

static enum th_outcome apply(json_t *diff, const struct th_gate *gate) {
    json_auto_t *findings = json_array();
    struct trial trial = {.diff = diff, .findings = findings, .gate = gate};
    judge(&trial);
    json_t *text =
        json_sprintf("%s%s%s=%.15g%%", *trial.scope.event ? trial.scope.event : gate->event,
                     gate->place ? "@" : "", gate->place ?: "", th_limit_percent(gate->limit));
    th_json_append(diff, "gates",
                   json_pack("{s:o, s:s, s:o, s:O}", "gate", text, "outcome",
                             outcome_names[trial.outcome], "checked", th_json_number(trial.checked),
                             "findings", findings));
    return trial.outcome;
}

enum th_outcome th_gates_apply(json_t *diff, const struct th_gates *gates) {
    enum th_outcome worst = OUTCOME_WITHIN;
    for (size_t i = 0; i < gates->count; i++) {
        enum th_outcome outcome = apply(diff, &gates->each[i]);
        worst = MAX(worst, outcome);
    }
    if (gates->count > 0)
        json_object_set_new(diff, "outcome", json_string(outcome_names[worst]));
    return worst;
}
