#include "diff/view.h"

#include "base/text.h"
#include "diff/causes.h"
#include "profile/names.h"
#include "report/benchmarks.h"
#include "result/benchmarks.h"
#include "result/result.h"
#include "result/statistics.h"

#include <assert.h>
#include <float.h>
#include <stdlib.h>

/* In brief: besides the totals and what gates are about, and of one gate's failures. */
enum { MOST_ROWS = 15, MOST_FINDINGS = 20 };

/* ---- Cells ---- */

/* Only the page has room for each side's own note. */
static struct th_cell side_cell(const struct th_view *view, const struct th_diff_figure *side) {
    if (!side)
        return (struct th_cell){0};
    const struct th_figure *figure = side->figure;
    return th_with_note(th_amount_cell(figure->value, figure->unit),
                        view->medium == IN_PAGE ? figure->reason ?: figure->note : NULL);
}

static const char *source_text(struct th_arena *arena, const struct th_diff_figure *side,
                               bool with_scaling) {
    struct th_cell cell = th_figure_cell(side->figure);
    const char *scaling = with_scaling && cell.is_scaled
                              ? th_format(arena, ", scaled from %d%%", th_coverage_percent(&cell))
                              : "";
    return th_format(arena, "%s%s%s%s", th_source_text(&cell).text,
                     cell.source && th_is_present(side->period) ? " " : "",
                     th_is_present(side->period) ? "samples" : "", scaling);
}

/* Where the sources differ, the row's obstacle says how. In brief, scaling is left to the diff's
 * notes, or for a figure that only one result has to a footnote. */
static struct th_cell source_cell(struct th_view *view, const struct th_diff_row *row) {
    assert(row->old || row->new);
    const struct th_diff_figure *old = row->old ?: row->new, *new = row->new ?: row->old;
    const struct th_diff_figure *shown = th_is_known(new->figure->coverage) ? new : old;
    const char *text = source_text(&view->arena, shown, view->medium != IN_BRIEF);
    if (!th_figures_alike(old->figure, new->figure) ||
        th_is_present(old->period) != th_is_present(new->period))
        text = view->medium == IN_PAGE
                   ? th_format(&view->arena, "%s → %s", source_text(&view->arena, old, true),
                               source_text(&view->arena, new, true))
                   : "differs";
    struct th_cell cell = th_text_cell(*text ? text : NULL);
    cell.under_translation = old->figure->under_translation || new->figure->under_translation;
    if (view->medium != IN_PAGE && !row->obstacle)
        cell.note = new->figure->reason ?: new->figure->note ?: old->figure->note;
    if (view->medium == IN_BRIEF && row->only_in && th_figure_cell(shown->figure).is_scaled)
        cell.note = th_format(&view->arena, "scaled up from part of the time%s%s",
                              cell.note ? "; " : "", cell.note ?: "");
    return cell;
}

/* ---- Rows ---- */

/* A table that is being filled. */
struct listing {
    struct th_view *view;
    struct th_table *table;
    uint32_t depth;                     /* of the totals and the parts' titles */
    const struct th_diff_row *previous; /* of this subject, or NULL */
    const char
        *owner; /* in a table of all kinds of rows: their subject if there are several, or "" */
};

/* Those of two exact profiles have tables of their own. */
static bool is_culprit(const struct th_diff_subject *subject, const struct th_diff_row *row) {
    return subject->exact_events.at && row->kind >= PART_FUNCTION;
}

static const char *figure_name(const struct th_diff_row *row) {
    return row->event ?: row->metric;
}

static const char *part_name(struct th_arena *arena, const struct th_diff_row *row) {
    if (row->kind == PART_FUNCTION)
        return th_format(arena, "%s by function", row->event);
    return row->name ? th_format(arena, "%s %s", row->kind_name, row->name) : "all regions";
}

static bool is_same_part(const struct th_diff_row *a, const struct th_diff_row *b) {
    return b && a->kind == b->kind &&
           (a->kind == PART_FUNCTION ? th_same_text(a->event, b->event)
                                     : th_same_text(a->name, b->name));
}

static void put_title(const struct listing *listing, uint32_t depth, const char *title) {
    th_table_row(listing->table, ROW(IN_TEXT, ROW_TITLE, .depth = depth));
    th_put(listing->table, COLUMN("event", IN_TEXT), th_text_cell(title));
}

/* In text a part is a title over its rows, which keeps the table narrow. */
static void start_text_row(struct listing *listing, const struct th_diff_row *row) {
    struct th_arena *arena = &listing->view->arena;
    bool has_title = row->kind != PART_TOTAL;
    if (has_title && !is_same_part(row, listing->previous))
        put_title(listing, listing->depth, part_name(arena, row));
    listing->previous = row;
    const char *name = figure_name(row);
    if (row->kind == PART_FUNCTION)
        name = th_format(arena, row->module && *row->module ? "%s (%s)" : "%s%s",
                         th_short_name(row->name).text, row->module ?: "");
    th_table_row(listing->table, ROW(IN_TEXT, .depth = listing->depth + has_title));
    th_put(listing->table, COLUMN("event", IN_TEXT), th_text_cell(name));
}

/* On the page it is a column, so that the rows can be sorted. */
static void start_page_row(const struct listing *listing, const struct th_diff_row *row) {
    struct th_arena *arena = &listing->view->arena;
    bool is_function = row->kind == PART_FUNCTION;
    const char *name = is_function               ? row->name
                       : row->kind != PART_TOTAL ? part_name(arena, row)
                                                 : NULL;
    if (listing->owner)
        name = th_format(arena, "%s%s%s", listing->owner, *listing->owner ? ": " : "",
                         name ?: "total");
    th_table_row(listing->table, ROW(IN_PAGE, .is_pinned = row->has_failed));
    th_put(listing->table,
           COLUMN(is_function && !listing->owner ? "function" : "part", IN_PAGE,
                  .has_symbols = is_function || listing->owner),
           th_text_cell(name));
    th_put(listing->table, COLUMN("event", IN_PAGE, .extends_name = true),
           th_text_cell(figure_name(row)));
}

/* Only the page has room to say why a row has no verdict, and what gives it one. */
static struct th_cell verdict_cell(const struct th_view *view, const struct th_diff_row *row) {
    bool is_page = view->medium == IN_PAGE;
    if (row->comparison && (is_page || !th_has_sampling_noise(row)))
        return th_verdict_cell(view, row->comparison->verdict);
    const struct th_figure *figure = (row->new ?: row->old)->figure;
    bool may_be_noise = !row->metric && figure->source != ORIGIN_NONE && !th_counts_work(figure) &&
                        fabsl(th_exact_of(row->difference)) > 0 && !row->only_in;
    return th_with_note(th_text_cell(is_page && may_be_noise ? "may be noise" : NULL),
                        "a verdict needs several runs on both sides; measure with `tallyho stat -r "
                        "5` or `tallyho bench`");
}

static struct th_cell samples_cell(const struct th_diff_row *row,
                                   const struct th_diff_figure *side) {
    return th_amount_cell(row->kind == PART_FUNCTION ? th_number(th_samples_of(side)) : NO_NUMBER,
                          NULL);
}

static void put_sides(struct th_table *table, enum th_media shown, const struct th_diff_row *row) {
    if (!table)
        return;
    th_put(table, COLUMN("old", shown), side_cell(table->view, row->old));
    th_put(table, COLUMN("new", shown), side_cell(table->view, row->new));
}

static void put_row(struct listing *listing, const struct th_diff_row *row) {
    struct th_view *view = listing->view;
    struct th_table *table = listing->table;
    if (view->medium == IN_PAGE)
        start_page_row(listing, row);
    else
        start_text_row(listing, row);
    const char *group = "Intervals";
    bool has_intervals = th_view_shows(view, IN_DETAIL) && !listing->owner;
    put_sides(table, IN_TEXT, row);
    th_put(table, COLUMN("difference", IN_PAGE), th_difference_cell(&view->arena, row));
    th_put(table, COLUMN("change", FOR_PEOPLE, .has_bars = true, .is_key = true),
           th_change_cell(&view->arena, row, NULL));
    th_put(table, COLUMN("verdict", IN_BRIEF | IN_PAGE, .is_key = true), verdict_cell(view, row));
    put_sides(table, IN_PAGE, row);
    th_put(table, COLUMN("source", FOR_PEOPLE), source_cell(view, row));
    if (!has_intervals)
        return;
    th_put(table, COLUMN("old samples", IN_DETAIL, .group = group), samples_cell(row, row->old));
    th_put(table, COLUMN("new samples", IN_DETAIL, .group = group), samples_cell(row, row->new));
    struct th_comparison comparison =
        row->comparison ? *row->comparison : (struct th_comparison){0};
    if (view->medium == IN_PAGE)
        comparison.verdict = NULL; /* it has its column already */
    th_put_comparison(table, &comparison, group);
    th_put(table, COLUMN("module", IN_PAGE), th_text_cell(row->module));
}

static const char *subject_title(struct th_arena *arena, const struct th_diff_subject *subject) {
    if (!subject->old || !subject->new)
        return th_format(arena, "%s, only in %s", subject->old ?: subject->new,
                         subject->old ? "old" : "new");
    return th_same_text(subject->old, subject->new)
               ? subject->old
               : th_format(arena, "%s to %s", subject->old, subject->new);
}

/* ---- Every row ---- */

enum { TOTALS, REGIONS, FUNCTIONS, TABLES };

/* In text the regions follow the totals in one table. */
static int table_of(const struct th_view *view, const struct th_diff_row *row) {
    if (row->kind == PART_FUNCTION)
        return FUNCTIONS;
    return row->kind == PART_TOTAL || view->medium != IN_PAGE ? TOTALS : REGIONS;
}

static void view_subject(struct th_view *view, const struct th_diff_subject *subject) {
    static const char *const names[TABLES] = {"Total", "Regions and series", "Functions"};
    if (subject->rows.count == 0)
        th_view_note(view, IN_DETAIL, NULL, "There are no figures to compare.");
    for (int which = 0; which < TABLES; which++) {
        struct listing listing = {.view = view};
        FOR_EACH (row, subject->rows) {
            if (table_of(view, row) != which || is_culprit(subject, row))
                continue;
            if (!listing.table) {
                th_view_mark(view, IN_PAGE, BLOCK_HEADING, names[which]);
                listing.table = th_view_table(view, IN_DETAIL,
                                              th_format(&view->arena, "Changes: %s", names[which]));
            }
            put_row(&listing, row);
        }
    }
}

/* ---- The rows that changed most ---- */

enum standing { CHANGED, NOT_SHOWN_TO_DIFFER, SAME, NOT_COMPARED, STANDINGS };

static enum standing standing_of(const struct th_diff_row *row) {
    if (row->obstacle || (row->only_in && !row->unmatched))
        return NOT_COMPARED;
    if (th_is_known(row->change_percent) && fabs(th_real_of(row->change_percent)) <= 0)
        return SAME;
    bool is_noise = row->comparison && th_same_text(row->comparison->verdict,
                                                    th_verdict_words(VERDICT_NO_DIFFERENCE, false));
    return is_noise ? NOT_SHOWN_TO_DIFFER : CHANGED;
}

struct candidate {
    size_t place; /* among all the diff's rows */
    uint32_t event;
    uint32_t turn; /* how many rows of its event changed more */
    double weight; /* its change, over the largest figure of its event in its subject */
    const struct th_diff_subject *subject;
    const struct th_diff_row *row;
    bool is_sure; /* that it changed; only the page works this out */
};

struct choice {
    struct th_arena arena;
    bool *is_shown; /* by place */
    size_t rows, shown;
    bool ranks_all; /* totals and gated rows compete too */
    struct LIST_OF(struct candidate) candidates;
    struct th_text_index events;
    struct LIST_OF(double) scales; /* by event */
};

static void show(struct choice *choice, size_t place) {
    choice->shown += !choice->is_shown[place];
    choice->is_shown[place] = true;
}

/* All the totals of a lone subject, and the first of each among a few. The sum of the regions
 * stands in for a program that saved only those. */
static bool leads(const struct th_diff_subject *subject, const struct th_diff_row *row,
                  size_t subjects) {
    if (row->kind == PART_REGIONS_TOTAL)
        return subject->rows.at->kind != PART_TOTAL;
    return row->kind == PART_TOTAL &&
           (subjects == 1 || (subjects <= MOST_ROWS && row == subject->rows.at));
}

/* One row says enough of what came or went: that of its first measurement. `latest` is the last row
 * that competed, or NULL. */
static bool competes(const struct th_diff_subject *subject, const struct th_diff_row *row,
                     const struct th_diff_row *latest) {
    assert(row->old || row->new);
    if (row->metric || row->kind == PART_REGIONS_TOTAL || standing_of(row) != CHANGED)
        return false;
    if (!subject->old || !subject->new)
        return row == subject->rows.at;
    return !row->unmatched || row->kind == PART_FUNCTION ||
           ((row->old ?: row->new)->figure->source != ORIGIN_NONE && !is_same_part(row, latest));
}

/* Without the culprits, which come last. */
static size_t count_rows(const struct th_diff_subject *subject) {
    size_t count = 0;
    while (count < subject->rows.count && !is_culprit(subject, &subject->rows.at[count]))
        count++;
    return count;
}

/* The rows of the subject start at `first`. */
static void weigh_rows(struct choice *choice, const struct th_diff_subject *subject, size_t first,
                       size_t subjects) {
    size_t earlier = choice->candidates.count;
    const struct th_diff_row *latest = NULL;
    FOR_EACH (scale, choice->scales)
        *scale = 0;
    for (size_t index = 0, count = count_rows(subject); index < count; index++) {
        const struct th_diff_row *row = &subject->rows.at[index];
        uint32_t event = th_text_index_enter(&choice->events, figure_name(row));
        if (event == choice->scales.count)
            TH_ADD(&choice->arena, choice->scales);
        if (event >= choice->scales.count)
            return;
        long double old = th_value_of(row->old), new = th_value_of(row->new);
        choice->scales.at[event] = MAX(choice->scales.at[event], (double)MAX(old, new));
        if (!row->is_gated && th_is_told_with_causes(subject, row))
            continue;
        if (!choice->ranks_all && (row->is_gated || leads(subject, row, subjects))) {
            show(choice, first + index);
        } else if (row->has_failed || competes(subject, row, latest)) {
            TH_APPEND(&choice->arena, choice->candidates,
                      {first + index, event, .weight = (double)fabsl(new - old), subject, row});
            latest = row;
        }
    }
    for (size_t i = earlier; i < choice->candidates.count; i++)
        choice->candidates.at[i].weight /=
            MAX(choice->scales.at[choice->candidates.at[i].event], DBL_MIN);
}

static int by_turn_and_weight(const void *first, const void *second) {
    const struct candidate *a = first, *b = second;
    return th_compare(a->turn, b->turn)
               ?: (a->weight < b->weight) - (a->weight > b->weight)
                  ?: th_compare(a->place, b->place);
}

/* Events take turns, so that a small and jumpy count does not crowd out the others. */
static void show_heaviest(struct choice *choice) {
    struct candidate *all = choice->candidates.at;
    size_t count = choice->candidates.count;
    uint32_t *turns = th_arena_take(&choice->arena, choice->events.count * sizeof *turns);
    if (!all || !turns)
        return;
    qsort(all, count, sizeof *all, by_turn_and_weight);
    for (size_t i = 0; i < count; i++)
        all[i].turn = turns[all[i].event]++;
    qsort(all, count, sizeof *all, by_turn_and_weight);
    for (size_t i = 0; i < MIN(count, MOST_ROWS); i++)
        show(choice, all[i].place);
}

static void choose_rows(struct choice *choice, const struct th_diff *diff) {
    size_t first = 0;
    FOR_EACH (subject, diff->subjects) {
        weigh_rows(choice, subject, first, diff->subjects.count);
        first += count_rows(subject);
    }
    bool are_few = choice->rows - choice->shown <= MOST_ROWS;
    show_heaviest(choice);
    /* With nothing else to show, the first rows say what was compared. */
    size_t filled = are_few ? choice->rows : choice->shown == 0 ? MOST_ROWS : 0;
    for (size_t place = 0; place < filled; place++)
        show(choice, place);
}

static void note_left_out(struct th_view *view, const size_t counts[STANDINGS], size_t total) {
    static const char *const words[STANDINGS] = {"changed", "within noise", "the same",
                                                 "not comparable"};
    const char *list = "";
    for (enum standing standing = 0; standing < STANDINGS; standing++)
        if (counts[standing] > 0)
            list = th_format(&view->arena, "%s%s%s %s", list, *list ? ", " : "",
                             counts[standing] == total && total > 1
                                 ? "all"
                                 : th_whole_text(counts[standing]).text,
                             words[standing]);
    th_view_note(view, IN_BRIEF, NULL, "%s row%s left out (%s); -v shows every row.",
                 th_whole_text(total).text, total == 1 ? " is" : "s are", list);
}

/* Exact profiles are always translated, so their times would be a few such rows in each diff. */
static bool is_always_unfit(const struct th_diff_subject *subject, const struct th_diff_row *row) {
    return subject->exact_events.at && row->obstacle && !row->is_gated && row->new &&
           row->new->figure->under_translation;
}

static void view_chosen(struct th_view *view, const struct th_diff *diff,
                        const struct choice *choice) {
    struct listing listing = {view, th_view_table(view, IN_BRIEF, "Changes"),
                              .depth = diff->subjects.count > 1};
    size_t left_out[STANDINGS] = {0}, all_left_out = 0;
    const bool *is_shown = choice->is_shown;
    FOR_EACH (subject, diff->subjects) {
        listing.previous = NULL;
        FOR_EACH (row, subject->rows) {
            if (is_culprit(subject, row))
                break;
            if (!*is_shown++ || is_always_unfit(subject, row)) {
                all_left_out++;
                left_out[standing_of(row)]++;
                continue;
            }
            if (listing.depth > 0 && !listing.previous)
                put_title(&listing, 0, subject_title(&view->arena, subject));
            put_row(&listing, row);
        }
    }
    if (choice->rows == 0)
        th_view_note(view, IN_BRIEF, NULL, "There are no figures to compare.");
    else if (all_left_out > 0)
        note_left_out(view, left_out, all_left_out);
}

/* What failed a gate, then what surely changed, and then what may be noise. */
static int by_interest(const void *first, const void *second) {
    const struct candidate *a = first, *b = second;
    return th_compare(b->row->has_failed, a->row->has_failed)
               ?: th_compare(b->is_sure, a->is_sure)
                  ?: by_turn_and_weight(a, b);
}

/* The page has every row further down. */
static void view_largest(struct th_view *view, const struct th_diff *diff, struct choice *choice) {
    struct candidate *all = choice->candidates.at;
    if (!all) {
        th_view_note(view, IN_PAGE, NULL, "No total%s is shown to have changed.",
                     choice->rows > 0 && diff->subjects.at->exact_events.at ? "" : " or part");
        return;
    }
    FOR_EACH (candidate, choice->candidates)
        candidate->is_sure = th_difference_cell(&choice->arena, candidate->row).tone != TONE_PLAIN;
    qsort(all, choice->candidates.count, sizeof *all, by_interest);
    struct listing listing = {view, .table = th_view_table(view, IN_PAGE, "Largest changes")};
    for (size_t i = 0; i < choice->candidates.count && (i < MOST_ROWS || all[i].row->has_failed);
         i++) {
        listing.owner = diff->subjects.count > 1 ? all[i].subject->new ?: all[i].subject->old : "";
        put_row(&listing, all[i].row);
    }
}

static void view_briefly(struct th_view *view, const struct th_diff *diff) {
    struct choice choice = {.ranks_all = view->medium == IN_PAGE};
    FOR_EACH (subject, diff->subjects)
        choice.rows += count_rows(subject);
    if ((choice.is_shown = th_arena_take(&choice.arena, choice.rows))) {
        choose_rows(&choice, diff);
        if (choice.ranks_all)
            view_largest(view, diff, &choice);
        else
            view_chosen(view, diff, &choice);
    }
    th_text_index_free(&choice.events);
    th_arena_free(&choice.arena);
}

/* ---- Findings ---- */

/* Without a view, it goes to stderr. */
static void tell(struct th_view *view, const char *outcome, const char *gate, const char *text) {
    if (view)
        th_view_note(view, IN_TEXT, outcome, "%s: %s", gate, text);
    else
        th_complain("%s: %s: %s", outcome, gate, text);
}

void th_view_findings(struct th_view *view, const struct th_diff *diff) {
    size_t most = view && view->medium == IN_VERBOSE ? SIZE_MAX : MOST_FINDINGS;
    FOR_EACH (gate, diff->gates) {
        size_t failures = 0;
        FOR_EACH (finding, gate->findings)
            if (finding->outcome == OUTCOME_WITHIN ? view != NULL : ++failures <= most)
                tell(view, finding->outcome_name, gate->gate, finding->text);
        if (failures > most) {
            char rest[64];
            snprintf(rest, sizeof rest, "and %zu more; `--format json` has them all",
                     failures - most);
            tell(view, gate->outcome_name, gate->gate, rest);
        }
    }
}

void th_findings_complain(const struct th_diff *diff) {
    th_view_findings(NULL, diff);
}

static const char *first_failure(const struct th_diff_gate *gate) {
    FOR_EACH (finding, gate->findings)
        if (th_same_text(finding->outcome_name, gate->outcome_name))
            return finding->text;
    return "";
}

/* The label is one that the page sets as a banner. */
static void view_outcome(struct th_view *view, const struct th_diff *diff) {
    const struct th_diff_gate *worst = NULL;
    size_t failed = 0, count = diff->gates.count;
    FOR_EACH (gate, diff->gates) {
        failed += !th_same_text(gate->outcome_name, "within");
        worst = !worst && th_same_text(gate->outcome_name, diff->outcome_name) ? gate : worst;
    }
    if (!worst)
        th_view_note(view, IN_PAGE, NULL,
                     "No gate was given; `tallyho diff --fail-over` passes or fails a change.");
    else if (failed == 0)
        th_view_note(view, IN_PAGE, "passed", "%s within %s.",
                     count > 1 ? "All gates are" : "The gate is",
                     count > 1 ? "their limits" : "its limit");
    else if (worst->findings.count > 0)
        th_view_note(view, IN_PAGE, "failed", "%zu of %zu gate%s. %s is %s: %s%s.", failed, count,
                     count > 1 ? "s" : "", worst->gate, worst->outcome_name, first_failure(worst),
                     worst->findings.count > 1 ? "; the gates' table has the rest" : "");
}

static void view_gates(struct th_view *view, const struct th_diff *diff) {
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Gates");
    struct th_table *table = th_view_table(view, IN_PAGE, "Gates");
    FOR_EACH (gate, diff->gates) {
        FOR_EACH (finding, gate->findings) {
            struct th_cell outcome = th_text_cell(finding->outcome_name);
            outcome.tone = finding->outcome == OUTCOME_WITHIN ? TONE_BETTER : TONE_WORSE;
            th_table_row(table, ROW(IN_PAGE, .is_pinned = finding == gate->findings.at));
            th_put(table, COLUMN("gate", IN_PAGE), th_text_cell(gate->gate));
            th_put(table, COLUMN("outcome", IN_PAGE, .is_key = true), outcome);
            th_put(table, COLUMN("finding", IN_PAGE), th_text_cell(finding->text));
        }
    }
}

/* ---- The whole ---- */

static void view_notes(struct th_view *view, const struct th_diff *diff) {
    FOR_EACH (note, diff->notes)
        th_view_note(view, FOR_PEOPLE, "note", "%s", *note);
}

static void view_failures(struct th_view *view, const struct th_diff *diff) {
    if (diff->old->failure)
        th_view_note(view, FOR_PEOPLE, "warning", "%s", diff->old->failure);
    if (diff->new->failure)
        th_view_note(view, FOR_PEOPLE, "warning", "%s", diff->new->failure);
}

static void view_every_row(struct th_view *view, const struct th_diff *diff) {
    FOR_EACH (subject, diff->subjects) {
        if (diff->subjects.count > 1)
            th_view_mark(view, IN_DETAIL, BLOCK_HEADING, subject_title(&view->arena, subject));
        view_subject(view, subject);
    }
}

static void view_page(struct th_view *view, const struct th_diff *diff) {
    view_outcome(view, diff);
    view_failures(view, diff);
    th_view_changed_causes(view, diff);
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Largest changes");
    view_briefly(view, diff);
    th_view_culprits(view, diff, DIFF_BY_BOTH);
    view_notes(view, diff);
    if (diff->gates.count > 0)
        view_gates(view, diff);
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Every figure");
    view_every_row(view, diff);
}

static void view_text(struct th_view *view, const struct th_diff *diff,
                      struct th_diff_style style) {
    th_view_mark(
        view, IN_TEXT, BLOCK_TITLE,
        th_format(&view->arena, "tallyho diff: %s to %s", diff->old->path, diff->new->path));
    if (!style.ends_with_findings)
        th_view_findings(view, diff);
    /* In brief, the causes stand in for tables with a column for each of them. */
    if (!th_view_changed_causes(view, diff) || view->medium != IN_BRIEF || style.by != DIFF_BY_BOTH)
        th_view_culprits(view, diff, style.by);
    (view->medium == IN_BRIEF ? view_briefly : view_every_row)(view, diff);
    th_view_mark(view, IN_TEXT, BLOCK_FOOTNOTES, NULL);
    view_notes(view, diff);
    view_failures(view, diff);
    if (style.ends_with_findings)
        th_view_findings(view, diff);
}

int th_view_diff(struct th_view *view, const struct th_diff *diff, struct th_diff_style style) {
    if (view->medium == IN_PAGE)
        view_page(view, diff);
    else
        view_text(view, diff, style);
    return th_view_check(view);
}
