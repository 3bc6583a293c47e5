/* Judging a diff by its gates. */
#include "base/error.h"
#include "base/text.h"
#include "diff/gates.h"
#include "diff/names.h"
#include "report/benchmarks.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <tallyho.h>

/* ---- Which rows a gate is about ---- */

/* One gate, as it is judged. */
struct trial {
    struct th_diff *diff;
    struct th_arena *arena; /* the diff's */
    const struct th_gate *gate;
    const char *event; /* as the results spell it */
    const char *kind;  /* of the parts, or NULL for any */
    const char *name;  /* of the parts, or NULL for the totals */
    bool is_pattern;
    bool is_implied; /* a plain gate, on results that have no totals */
    struct th_diff_gate judged;
    enum th_outcome outcome;
    size_t checked, skipped, too_rare, undersampled;
    long double all_samples; /* of the subject's functions, in both results */
};

static bool names(const struct trial *trial, const char *name) {
    return name &&
           (trial->is_pattern ? fnmatch(trial->name, name, 0) : strcmp(trial->name, name)) == 0;
}

/* A function answers to its name from any build. */
static bool names_function(const struct trial *trial, const struct th_diff_row *row) {
    return !trial->is_pattern && row->kind >= PART_FUNCTION &&
           th_function_stem(trial->arena, trial->name) == th_function_stem(trial->arena, row->name);
}

/* An inlined function is a function too. Inclusive counts must be asked for, and lines have no
 * gates. */
static bool takes_kind(const struct trial *trial, const struct th_diff_row *row) {
    if (!trial->kind)
        return row->kind < PART_INCLUSIVE;
    return strcmp(trial->kind, row->kind_name) == 0 ||
           (row->kind == PART_INLINED && strcmp(trial->kind, "function") == 0);
}

/* Whether the gate is about the row's part, whatever its event. */
static bool covers(const struct trial *trial, const struct th_diff_subject *subject,
                   const struct th_diff_row *row) {
    if (!trial->name)
        return row->kind == PART_TOTAL;
    if (row->name)
        return takes_kind(trial, row) && (names(trial, row->name) || names_function(trial, row));
    /* A bare pattern leaves out totals, or it could pass on them when no region has the event. */
    bool takes_benchmarks =
        trial->kind ? strcmp(trial->kind, "benchmark") == 0 : !trial->is_pattern;
    return takes_benchmarks && subject->benchmark && row->kind == PART_TOTAL &&
           (names(trial, subject->old) || names(trial, subject->new));
}

static bool covers_any(const struct trial *trial) {
    FOR_EACH (subject, trial->diff->subjects)
        FOR_EACH (row, subject->rows)
            if (covers(trial, subject, row))
                return true;
    return false;
}

/* A real name wins over any other reading, so that "operator*" and "series::add" can be gated. */
static void find_place(struct trial *trial, const char *place) {
    static const char *const kinds[] = {"region",    "function", "series",
                                        "benchmark", "inlined",  "inclusive"};
    trial->name = place;
    if (covers_any(trial))
        return;
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        const char *rest = th_starts_with(place, kinds[i]) ? place + strlen(kinds[i]) : "";
        if (rest[0] == ':' && rest[1] != ':') {
            trial->kind = kinds[i];
            trial->name = rest + 1 + strspn(rest + 1, " ");
        }
    }
    trial->is_pattern = strchr(trial->name, '*') && !covers_any(trial);
}

enum label { LABEL_EVENT, LABEL_METRIC, LABEL_NAME };

static const char *label_of(const struct th_diff_row *row, enum label label) {
    if (row->kind == PART_LINE)
        return NULL;
    return label == LABEL_EVENT ? row->event : label == LABEL_METRIC ? row->metric : row->name;
}

/* The last row whose event or metric is spelled just so; or else as the first that is near enough
 * for th_same_name(). NULL if there is none. */
static const struct th_diff_row *find_row(const struct th_diff *diff, enum label label,
                                          const char *typed) {
    const struct th_diff_row *exact = NULL, *near = NULL;
    FOR_EACH (subject, diff->subjects) {
        FOR_EACH (row, subject->rows) {
            const char *own = label_of(row, label);
            if (own && strcmp(own, typed) == 0)
                exact = row;
            else if (own &&
                     (near ? strcmp(own, label_of(near, label)) == 0 : th_same_name(own, typed)))
                near = row;
        }
    }
    return exact ?: near;
}

/* "" if none is close, and NULL if no row has such a label. */
static const char *nearest_label(const struct trial *trial, enum label label, const char *typed) {
    struct th_nearest nearest = {.typed = typed};
    const char *previous = NULL;
    FOR_EACH (subject, trial->diff->subjects)
        FOR_EACH (row, subject->rows)
            if (label_of(row, label) && label_of(row, label) != previous)
                th_nearest_offer(&nearest, previous = label_of(row, label));
    return !previous                       ? NULL
           : th_nearest_is_close(&nearest) ? th_text(trial->arena, nearest.best)
                                           : "";
}

/* By that name, or by its other spelling if the two are one event. */
static const char *find_spelling(const struct trial *trial, const char *name) {
    const struct th_diff_row *row = find_row(trial->diff, LABEL_EVENT, name);
    if (row)
        return row->event;
    row = find_row(trial->diff, LABEL_EVENT, th_other_spelling(trial->arena, name));
    return row && th_counts_user_mode((row->new ?: row->old)->figure) ? row->event : NULL;
}

/* The results' own spelling comes first: they may be from a CPU whose events this one lacks. */
static int find_event(struct trial *trial, const char *typed) {
    if ((trial->event = find_spelling(trial, typed)))
        return 0;
    struct th_events known = {0};
    bool is_known = th_events_add(&known, typed, false) == 0 && known.count == 1;
    if (is_known && known.each)
        trial->event = find_spelling(trial, known.each->name);
    th_events_free(&known);
    if (trial->event)
        return 0;
    if (find_row(trial->diff, LABEL_METRIC, typed))
        return FAIL(EINVAL, "%.80s is a metric, whose rise may be good or bad; gate on its events",
                    typed);
    const char *nearest = is_known ? NULL : nearest_label(trial, LABEL_EVENT, typed);
    if (!nearest || !*nearest)
        return FAIL(ENODATA,
                    "%.80s is missing from both results; ask for it with -e, or with "
                    "TALLYHO_EVENTS for a program's own regions",
                    typed);
    return FAIL(ENOENT, "\"%.80s\" is missing from both results; the nearest event in them is %s",
                typed, nearest);
}

/* Fails if neither result has the event or the place. */
static int find_rows(struct trial *trial) {
    const char *place = trial->gate->place;
    if (place) {
        find_place(trial, place);
    } else if (!covers_any(trial)) {
        trial->name = "*";
        trial->is_pattern = trial->is_implied = true;
    }
    int status = find_event(trial, trial->gate->event);
    if (status < 0 || !place || covers_any(trial))
        return status;
    bool are_exact = false;
    FOR_EACH (subject, trial->diff->subjects)
        are_exact |= subject->exact_events.at != NULL;
    if (!are_exact &&
        (th_same_text(trial->kind, "inlined") || th_same_text(trial->kind, "inclusive")))
        return FAIL(ENODATA,
                    "`%s:` needs two exact profiles; `tallyho profile --exact -o FILE` saves one",
                    trial->kind);
    const char *nearest = nearest_label(trial, LABEL_NAME, trial->name);
    if (!nearest)
        return FAIL(ENOENT,
                    "nothing matches \"%.200s\": the results have no regions, series or functions",
                    place);
    if (!*nearest)
        return FAIL(ENOENT, "nothing matches \"%.200s\" in either result", place);
    return FAIL(ENOENT, "nothing matches \"%.200s\" in either result; the nearest name is \"%s\"",
                place, nearest);
}

/* ---- Judging ---- */

static const char *const outcome_names[] = {"within", "over", "refused"};

PRINTF(3)
static void add_finding(struct trial *trial, enum th_outcome outcome, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = th_vformat(trial->arena, format, arguments);
    va_end(arguments);
    trial->outcome = MAX(trial->outcome, outcome);
    TH_APPEND(trial->arena, trial->judged.findings,
              {outcome, outcome_names[outcome], .text = text});
}

/* As in: instructions in region "solve" of "./solver". */
static const char *what_of(const struct trial *trial, const struct th_diff_subject *subject,
                           const struct th_diff_row *row) {
    const char *owner = trial->diff->subjects.count > 1
                            ? th_format(trial->arena, " of \"%s\"", subject->new ?: subject->old)
                            : "";
    const char *kind = row->kind == PART_INLINED     ? "inlined function"
                       : row->kind == PART_INCLUSIVE ? "function"
                                                     : row->kind_name;
    return row->name ? th_format(trial->arena, "%s%s in %s \"%s\"%s",
                                 row->kind == PART_INCLUSIVE ? "inclusive " : "", trial->event,
                                 kind, row->name, owner)
                     : th_format(trial->arena, "%s%s", trial->event, owner);
}

/* Code that is not in an exact profile counted 0 there. */
static struct th_number value_of(const struct th_diff_figure *side) {
    return side ? side->figure->value : th_whole(0);
}

static bool is_over(const struct trial *trial, const struct th_diff_row *row) {
    return th_gate_is_over(trial->gate, value_of(row->old), value_of(row->new));
}

static double limit_ratio(const struct trial *trial) {
    return 1 + th_limit_percent(trial->gate->limit) / 100;
}

/* Null stands for infinity. */
static double bound(struct th_number ratio) {
    return th_is_known(ratio) ? th_real_of(ratio) : (double)INFINITY;
}

/* Whether the row has an interval, which leaves it open if the row is over the limit. */
static bool is_in_doubt(const struct trial *trial, const struct th_diff_row *row) {
    return row->comparison && bound(row->comparison->low) <= limit_ratio(trial) &&
           bound(row->comparison->high) > limit_ratio(trial);
}

/* So it has if the noise is itself larger than the limit. */
static bool has_too_few_samples(const struct trial *trial, const struct th_diff_row *row) {
    double limit = limit_ratio(trial);
    return th_has_sampling_noise(row) && is_in_doubt(trial, row) &&
           bound(row->comparison->high) > bound(row->comparison->low) * limit * limit;
}

static const char *interval_text(const struct trial *trial, const struct th_diff_row *row) {
    return th_format(trial->arena, "a ratio from %s to %s",
                     th_ratio_label(row->comparison->low).text,
                     th_ratio_label(row->comparison->high).text);
}

/* The gate goes by the figures, so it says when their noise leaves room for the other answer. */
static void add_change(struct trial *trial, const char *what, const struct th_diff_row *row) {
    const char *unit = (row->old ?: row->new)->figure->unit;
    const char *doubt =
        is_in_doubt(trial, row)
            ? th_format(trial->arena, "; the %s are too noisy to be sure, with %s",
                        th_has_sampling_noise(row) ? "samples" : "runs", interval_text(trial, row))
            : "";
    add_finding(trial, is_over(trial, row) ? OUTCOME_OVER : OUTCOME_WITHIN,
                "%s went from %s to %s (%s)%s", what, th_amount_text(value_of(row->old), unit).text,
                th_amount_text(value_of(row->new), unit).text, th_change_text(row).text, doubt);
}

/* A pattern passes over what was added or removed, but not over a measurement that was left out.
 * And any profile has functions with a handful of samples, which must not stop a gate on all. */
static bool passes_over(struct trial *trial, const struct th_diff_row *row) {
    if (row->unmatched) {
        trial->skipped++;
        return true;
    }
    bool is_rare = !row->only_in && has_too_few_samples(trial, row) &&
                   100 * (th_samples_of(row->old) + th_samples_of(row->new)) < trial->all_samples;
    trial->too_rare += is_rare;
    return is_rare;
}

/* Code that only one exact profile has rose from 0, or fell to it. But a gate on a name that one
 * profile lacks altogether would guard nothing. */
static bool counts_from_zero(const struct trial *trial, const struct th_diff_subject *subject,
                             const struct th_diff_row *row) {
    if (!subject->exact_events.at || row->kind < PART_FUNCTION || !row->unmatched)
        return false;
    FOR_EACH (other, subject->rows)
        if (trial->is_pattern ||
            ((row->old ? other->new : other->old) && covers(trial, subject, other)))
            return true;
    return false;
}

static void judge_row(struct trial *trial, const struct th_diff_subject *subject,
                      struct th_diff_row *row) {
    bool is_from_zero = counts_from_zero(trial, subject, row);
    if (trial->is_pattern && !is_from_zero && passes_over(trial, row))
        return;
    bool is_missing = row->only_in && !is_from_zero;
    bool is_fit = !is_missing && !row->obstacle && !has_too_few_samples(trial, row);
    trial->checked += is_fit;
    if (trial->is_pattern && is_fit && !is_over(trial, row))
        return;
    row->is_gated = true;
    row->has_failed |= !is_fit || is_over(trial, row);
    const char *what = what_of(trial, subject, row);
    if (is_fit)
        add_change(trial, what, row);
    else if (is_missing)
        add_finding(trial, OUTCOME_REFUSED, "%s is missing from the %s result", what,
                    row->old ? "new" : "old");
    else if (row->obstacle)
        add_finding(trial, OUTCOME_REFUSED, "%s cannot be compared: %s", what, row->obstacle);
    else if (trial->undersampled++ == 0)
        add_finding(trial, OUTCOME_REFUSED,
                    "%s has too few samples for this limit: %.0Lf and %.0Lf allow %s; profile with "
                    "a shorter --period, or for longer",
                    what, th_samples_of(row->old), th_samples_of(row->new),
                    interval_text(trial, row));
}

static bool has_event(const struct trial *trial, const struct th_diff_row *row) {
    return row->event && th_same_text(row->event, trial->event);
}

/* A small region may rise a long way and leave the total within its limit. */
static void note_regions_over(const struct trial *trial, const struct th_diff_subject *subject) {
    FOR_EACH (row, subject->rows) {
        if (row->kind == PART_REGION && has_event(trial, row) &&
            th_is_present(row->change_percent) && is_over(trial, row)) {
            th_diff_note(trial->diff,
                         "%s rose past the limit in region \"%s\" (%s), but the gate is on the "
                         "total; `%s@region:*` gates each region",
                         trial->event, row->name, th_change_text(row).text, trial->event);
            return;
        }
    }
}

static void judge_subject(struct trial *trial, const struct th_diff_subject *subject) {
    bool is_covered = false;
    trial->all_samples = 0;
    FOR_EACH (row, subject->rows)
        if (row->kind == PART_FUNCTION)
            trial->all_samples += th_samples_of(row->old) + th_samples_of(row->new);
    FOR_EACH (row, subject->rows) {
        if (has_event(trial, row) && covers(trial, subject, row)) {
            is_covered = true;
            judge_row(trial, subject, row);
        }
    }
    if (trial->name)
        return;
    if (!is_covered)
        add_finding(trial, OUTCOME_REFUSED,
                    "%s is missing from the totals of \"%s\"; `%s@*` gates it in regions, series "
                    "and functions",
                    trial->event, subject->new ?: subject->old, trial->event);
    note_regions_over(trial, subject);
}

static void sum_up(struct trial *trial) {
    const char *event = trial->event, *place = trial->gate->place ?: "*";
    if (trial->undersampled > 1)
        add_finding(trial, OUTCOME_REFUSED, "%zu functions in all have too few samples",
                    trial->undersampled);
    if (trial->checked == 0 && trial->outcome == OUTCOME_WITHIN)
        add_finding(trial, OUTCOME_REFUSED, "nothing that matches \"%s\" has %s%s in both results",
                    place, trial->too_rare ? "enough samples of " : "", event);
    else if (trial->is_pattern && trial->outcome == OUTCOME_WITHIN)
        add_finding(trial, OUTCOME_WITHIN, "%s is within the limit in %zu place%s", event,
                    trial->checked, trial->checked == 1 ? "" : "s");
    if (trial->is_implied)
        th_diff_note(trial->diff,
                     "the results have no totals, so a plain gate covers each region and series");
    if (trial->skipped > 0)
        th_diff_note(trial->diff, "the gate on %s@%s passed over %zu that only one result has",
                     event, place, trial->skipped);
    if (trial->too_rare > 0)
        th_diff_note(
            trial->diff,
            "the gate on %s@%s passed over %zu with too few samples, each under 1%% of all", event,
            place, trial->too_rare);
}

static void judge(struct trial *trial) {
    const char *failures[] = {trial->diff->old->failure, trial->diff->new->failure};
    for (size_t i = 0; i < LENGTH(failures); i++)
        if (failures[i])
            add_finding(trial, OUTCOME_REFUSED, "%s, so it may not have done all its work",
                        failures[i]);
    if (find_rows(trial) < 0)
        add_finding(trial, OUTCOME_REFUSED, "%s", tallyho_error());
    if (trial->outcome == OUTCOME_REFUSED)
        return;
    FOR_EACH (subject, trial->diff->subjects)
        judge_subject(trial, subject);
    sum_up(trial);
}

enum th_outcome th_gates_apply(struct th_diff *diff, const struct th_gates *gates) {
    enum th_outcome worst = OUTCOME_WITHIN;
    FOR_EACH (gate, gates->each) {
        struct trial trial = {diff, &diff->arena, .gate = gate};
        judge(&trial);
        trial.judged.gate =
            th_format(&diff->arena, "%s%s%s=%.15g%%", trial.event ?: gate->event,
                      gate->place ? "@" : "", gate->place ?: "", th_limit_percent(gate->limit));
        if (gate->floor > 0)
            trial.judged.gate =
                th_format(&diff->arena, "%s floor %" PRIu64, trial.judged.gate, gate->floor);
        trial.judged.outcome_name = outcome_names[trial.outcome];
        trial.judged.checked = th_whole(trial.checked);
        TH_APPEND(&diff->arena, diff->gates, trial.judged);
        worst = MAX(worst, trial.outcome);
        diff->outcome_name = outcome_names[worst];
    }
    return worst;
}
