#include "baseline/view.h"

#include "base/text.h"
#include "diff/view.h"
#include "result/result.h"

/* ---- Reading a verdict ---- */

/* NULL if there was no comparison. */
static const struct th_diff_row *total_row(const struct th_baseline_verdict *verdict,
                                           const char *event) {
    FOR_EACH (subject, verdict->diff.subjects)
        FOR_EACH (row, subject->rows)
            if (row->kind == PART_TOTAL && th_same_text(row->event, event))
                return row;
    return NULL;
}

/* The tightest gate on the event's total, or NULL. */
static const struct th_gate *total_gate(const struct th_baseline_command *command,
                                        const char *event) {
    const struct th_gate *found = NULL;
    FOR_EACH (gate, command->gates.each)
        if (!gate->place && th_same_name(gate->event, event) &&
            (!found || th_limit_percent(gate->limit) < th_limit_percent(found->limit)))
            found = gate;
    return found;
}

/* So far that going back up would be over the limit. */
static bool has_fallen(const struct th_baseline_verdict *verdict, const char *event) {
    const struct th_diff_row *row = total_row(verdict, event);
    const struct th_gate *gate = total_gate(verdict->command, event);
    return row && gate && !row->obstacle &&
           th_gate_is_over(gate, row->new->figure->value, row->old->figure->value);
}

static bool has_improved(const struct th_baseline_verdict *verdict) {
    FOR_EACH (event, verdict->now.events)
        if (verdict->outcome == OUTCOME_WITHIN && has_fallen(verdict, *event))
            return true;
    return false;
}

/* Of the limits on one event, wherever they are. */
static struct th_cell outcome_cell(const struct th_baseline_verdict *verdict, const char *event) {
    bool has_failed = false;
    FOR_EACH (subject, verdict->diff.subjects)
        FOR_EACH (row, subject->rows)
            has_failed |= row->has_failed && th_same_text(row->event, event);
    bool is_lower = has_fallen(verdict, event);
    struct th_cell cell = th_text_cell(verdict->outcome == OUTCOME_REFUSED ? "not checked"
                                       : !verdict->diff.subjects.at        ? "new"
                                       : has_failed                        ? "over"
                                       : is_lower                          ? "improved"
                                                                           : "within");
    cell.tone = has_failed || verdict->outcome == OUTCOME_REFUSED ? TONE_WORSE
                : is_lower                                        ? TONE_BETTER
                                                                  : TONE_PLAIN;
    return cell;
}

/* ---- The totals ---- */

static void put_total(struct th_table *table, const struct th_baseline_verdict *verdict,
                      const char *event) {
    struct th_arena *arena = &table->view->arena;
    const struct th_diff_row *row = total_row(verdict, event);
    const struct th_figure *now = TH_FIND(verdict->now.setup.counts, event);
    const struct th_gate *gate = total_gate(verdict->command, event);
    th_table_row(table, ROW(IN_TEXT));
    th_put(table, COLUMN("command", IN_TEXT), th_text_cell(verdict->command->name));
    th_put(table, COLUMN("event", IN_TEXT), th_text_cell(now ? event : NULL));
    th_put(table, COLUMN("baseline", IN_TEXT, .drop = DROP_FIRST),
           th_amount_cell(row ? row->old->figure->value : NO_NUMBER, now ? now->unit : NULL));
    th_put(table, COLUMN("now", IN_TEXT),
           th_amount_cell(now ? now->value : NO_NUMBER, now ? now->unit : NULL));
    th_put(table, COLUMN("change", IN_TEXT),
           row ? th_change_cell(arena, row, NULL) : th_text_cell(NULL));
    th_put(table, COLUMN("limit", IN_TEXT),
           th_text_cell(gate && now ? th_format(arena, "%.15g%%", th_limit_percent(gate->limit))
                                    : NULL));
    th_put(table, COLUMN("outcome", IN_TEXT), outcome_cell(verdict, event));
    th_put(table, COLUMN("source", IN_TEXT),
           th_text_cell(now ? th_origin_name(now->source) : NULL));
}

static const char *headline(struct th_arena *arena, struct th_baseline_verdicts verdicts,
                            bool is_accepted) {
    size_t counts[OUTCOME_REFUSED + 1] = {0};
    FOR_EACH (verdict, verdicts)
        counts[verdict->outcome]++;
    size_t over = counts[OUTCOME_OVER], refused = counts[OUTCOME_REFUSED];
    const char *all =
        th_format(arena, "%u command%s", verdicts.count, verdicts.count > 1 ? "s" : "");
    if (is_accepted)
        return th_format(arena, "accepted the figures of %s", all);
    if (over + refused == 0)
        return th_format(arena, "passed, with %s within limits", all);
    if (refused == 0)
        return th_format(arena, "failed, with %zu of %s over a limit", over, all);
    return th_format(arena, "failed, with %zu of %s not checked%s", refused, all,
                     over ? th_format(arena, " and %zu over a limit", over) : "");
}

static void view_totals(struct th_view *view, struct th_baseline_verdicts verdicts,
                        bool is_accepted) {
    th_view_mark(view, IN_TEXT, BLOCK_TITLE,
                 th_format(&view->arena, "tallyho baseline: %s",
                           headline(&view->arena, verdicts, is_accepted)));
    struct th_table *table = th_view_table(view, IN_TEXT, "Totals");
    FOR_EACH (verdict, verdicts) {
        if (table && verdict->failure)
            put_total(table, verdict, "instructions");
        FOR_EACH (event, verdict->now.events)
            if (table && !verdict->failure)
                put_total(table, verdict, *event);
    }
    th_view_mark(view, IN_TEXT, BLOCK_FOOTNOTES, NULL);
}

/* ---- One command ---- */

static bool has_lines(const struct th_diff *diff) {
    FOR_EACH (subject, diff->subjects)
        FOR_EACH (row, subject->rows)
            if (row->kind == PART_LINE)
                return true;
    return false;
}

static void view_verdict(struct th_view *view, const struct th_baseline_verdict *verdict) {
    static const char *const words[] = {"is within its limits", "is over a limit",
                                        "was not checked"};
    const struct th_diff *diff = &verdict->diff;
    th_view_mark(view, IN_TEXT, BLOCK_HEADING,
                 th_format(&view->arena, "%s %s", verdict->command->name,
                           has_improved(verdict) ? "has improved" : words[verdict->outcome]));
    if (verdict->failure) {
        th_view_note(view, IN_TEXT, "error", "%s", verdict->failure);
        return;
    }
    th_view_findings(view, diff);
    FOR_EACH (note, diff->notes)
        th_view_note(view, IN_TEXT, "note", "%s", *note);
    th_view_culprits(view, diff, has_lines(diff) ? DIFF_BY_BOTH : DIFF_BY_FUNCTION);
    if (verdict->outcome == OUTCOME_OVER && !has_lines(diff))
        th_view_note(view, IN_TEXT, "note",
                     "no line is named; a baseline has those of your own costliest functions, if "
                     "they were built with -g");
    th_view_mark(view, IN_TEXT, BLOCK_FOOTNOTES, NULL);
}

/* ---- The whole ---- */

static void view_advice(struct th_view *view, const struct th_baseline *baseline,
                        struct th_baseline_verdicts verdicts, const char *accept) {
    const char *over = "", *improved = "";
    FOR_EACH (verdict, verdicts) {
        if (verdict->outcome == OUTCOME_OVER)
            over = th_format(&view->arena, "%s %s", over, verdict->command->name);
        if (has_improved(verdict))
            improved = th_format(&view->arena, "%s %s", improved, verdict->command->name);
    }
    if (*over)
        th_view_note(view, IN_TEXT, NULL,
                     "If the rise is intended, run this and commit the file: %s%s", accept, over);
    if (*improved)
        th_view_note(view, IN_TEXT, NULL, "So that the gain cannot hide a later rise, run: %s%s",
                     accept, improved);
    FOR_EACH (figures, baseline->figures)
        if (!TH_FIND(baseline->commands, figures->name))
            th_view_note(view, IN_TEXT, "note",
                         "the figures of %s belong to no command, and the next accept drops them",
                         figures->name);
}

int th_view_baseline(struct th_view *view, const struct th_baseline *baseline,
                     struct th_baseline_verdicts verdicts, struct th_baseline_style style) {
    for (int pass = 0; pass < 2; pass++) {
        if (pass == style.ends_with_totals) {
            view_totals(view, verdicts, style.is_accepted);
            if (!style.is_accepted)
                view_advice(view, baseline, verdicts, style.accept);
            continue;
        }
        FOR_EACH (verdict, verdicts) {
            bool is_news = verdict->outcome != OUTCOME_WITHIN || has_improved(verdict);
            if ((verdict->failure || verdict->diff.subjects.at) &&
                (view->medium == IN_VERBOSE || (is_news && !style.is_accepted)))
                view_verdict(view, verdict);
        }
    }
    return th_view_check(view);
}

void th_baseline_complain(struct th_baseline_verdicts verdicts) {
    FOR_EACH (verdict, verdicts) {
        if (verdict->failure)
            th_complain("%s: %s", verdict->command->name, verdict->failure);
        else if (verdict->outcome != OUTCOME_WITHIN)
            th_complain("%s did not pass:", verdict->command->name);
        th_findings_complain(&verdict->diff);
    }
}
