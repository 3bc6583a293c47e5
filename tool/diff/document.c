#include "diff/document.h"

#include "base/text.h"
#include "report/benchmarks.h"
#include "result/benchmarks.h"
#include "result/statistics.h"

#include <float.h>
#include <string.h>

enum { MOST_NOTES = 100 };

/* ---- The JSON ---- */

// clang-format off
#define OUTCOME(rules, about) NAMED("outcome", outcome_name, rules, about, "within|over|refused")

#define RECORD struct th_figure
static const struct th_shape borrowed = {SHAPE(NULL, ONE_LINE, NULL, FIGURE_FIELDS(, ""))};
#undef RECORD

#define RECORD struct th_diff_figure
static const struct th_shape diff_figure = {SHAPE("diff_figure", ONE_LINE,
    "A figure. One from a profile also has samples and period, and a number of calls has an empty "
    "source.",
    FIELD(incomplete, 0, "Why it lacks a part, as for an open region or dropped samples"),
    FIELD(samples, WHOLE),
    FIELD(period, WHOLE)),
    .base = &borrowed};
#undef RECORD

#define RECORD struct th_diff_row
static const struct th_shape diff_row = {SHAPE("diff_row", ONE_LINE,
    "One event or metric of one part. A series has its sum, or for a peak its greatest sample. A "
    "profile with no count of its event has all its samples, lost ones too, as its total.",
    NAMED("kind", kind_name, REQUIRED, "Of the part", 
          "total|region|regions-total|series|function|inlined|inclusive|line"),
    FIELD(name, 0, "Of the region, series or function; for a line, its file's base name and number"),
    FIELD(function, 0, "The one that a line belongs to, or the only one that holds inlined code"),
    FIELD(file, 0, "A line's"),
    FIELD(old_line, WHOLE, "Its number in the old result"),
    FIELD(new_line, WHOLE, "Its number in the new one"),
    FIELD(text, 0, "Its source"),
    FIELD(module, 0, "A function's, if both profiles have that module"),
    FIELD(event, 0),
    FIELD(metric, 0, "In place of an event"),
    ONE(old, diff_figure, 0),
    ONE(new, diff_figure, 0),
    FIELD(change_percent, NULLABLE | SIGNED, "Null for a rise from 0"),
    FIELD(difference, SIGNED, "New less old. A part that one result lacks counts as 0 there."),
    ONE(comparison, th_comparison_shape, 0, "With runs on both sides, or from samples"),
    FIELD(only_in, 0, "The one result that has the figure", "old|new"),
    FIELD(unmatched, 0, "The other result lacks the whole part"),
    FIELD(obstacle, 0, "Why the figures cannot be compared"))};
#undef RECORD

#define RECORD struct th_diff_subject
static const struct th_shape subject = {SHAPE("diff_subject", MANY_LINES, "A command or benchmark",
    FIELD(old, 0, "Its name in the old result"),
    FIELD(new, 0, "Its name in the new one"),
    FIELD(benchmark, 0, "It is a benchmark"),
    FIELD(cause, 0, "Of modelled cycles, the one that changed most, if by 1% of them"),
    FIELDS(exact_events, 0, "If both are exact profiles, the events that they share"),
    MANY(rows, diff_row, REQUIRED, "All of them, with or without -v; but only lines that changed"))};
#undef RECORD

#define RECORD struct th_diff_finding
static const struct th_shape finding = {SHAPE("diff_finding", ONE_LINE, NULL,
    OUTCOME(REQUIRED, "Of this finding"),
    FIELD(text, REQUIRED, "What was found, in words"))};
#undef RECORD

#define RECORD struct th_diff_gate
static const struct th_shape gate = {SHAPE("diff_gate", MANY_LINES, NULL,
    FIELD(gate, REQUIRED, "As --fail-over takes it"),
    OUTCOME(REQUIRED, "The worst of its findings'"),
    FIELD(checked, WHOLE, "How many figures"),
    MANY(findings, finding, 0, "Its failures, or else what passed"))};
#undef RECORD

#define RECORD struct th_diff_side
static const struct th_shape side = {SHAPE("diff_side", ONE_LINE, NULL,
    FIELD(path, REQUIRED, "Of the result"),
    FIELD(failure, 0, "If a run failed"))};
#undef RECORD

#define RECORD struct th_diff
const struct th_shape th_diff_shape = {SHAPE("diff", MANY_LINES,
    "No part of a result, but the document that tallyho diff --format json writes. diff.md has the "
    "details.",
    FIELD(tallyho_diff, REQUIRED, "The format version: 1"),
    ONE(old, side, REQUIRED),
    ONE(new, side, REQUIRED),
    FIELDS(notes, 0, "Sentences, which stop no gate"),
    MANY(subjects, subject, REQUIRED, "What was compared"),
    MANY(gates, gate, 0, "Those from --fail-over"),
    OUTCOME(0, "The worst of the gates'"))};
// clang-format on

void th_diff_close(struct th_diff *diff) {
    th_arena_free(&diff->arena);
    *diff = (struct th_diff){0};
}

void th_diff_note(struct th_diff *diff, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *note = diff->notes.count < MOST_NOTES
                           ? th_vformat(&diff->arena, format, arguments)
                           : th_text(&diff->arena, "there are more notes than these");
    va_end(arguments);
    FOR_EACH (earlier, diff->notes)
        if (*earlier == note)
            return;
    TH_APPEND(&diff->arena, diff->notes, note);
}

/* ---- Reading a row ---- */

bool th_has_sampling_noise(const struct th_diff_row *row) {
    return row->comparison && th_same_text(row->comparison->method, th_method_name(METHOD_POISSON));
}

bool th_is_within_noise(const struct th_diff_row *row) {
    return th_has_sampling_noise(row) &&
           th_same_text(row->comparison->verdict, th_verdict_words(VERDICT_NO_DIFFERENCE, false));
}

struct th_label th_change_text(const struct th_diff_row *row) {
    double percent = th_real_of(row->change_percent), size = fabs(percent);
    struct th_label words;
    if (th_is_known(row->change_percent) && size <= 0)
        return (struct th_label){"same"};
    if (th_is_within_noise(row))
        return (struct th_label){"within noise"};
    if (row->only_in)
        snprintf(words.text, sizeof words.text, "only in %s", row->only_in);
    else if (!th_is_known(row->change_percent))
        stpcpy(words.text, th_is_present(row->change_percent) ? "up from 0" : "-");
    else if (size < 1e-12 || size >= 1e12)
        snprintf(words.text, sizeof words.text, "%+.1e%%", percent);
    else if (size < 0.00005) /* a change is never rounded to none */
        snprintf(words.text, sizeof words.text, "%+.*f%%", (int)-floor(log10(size)), percent);
    else
        snprintf(words.text, sizeof words.text, "%+.*f%%", 2 * ((size < 0.01) + (size < 100)),
                 percent);
    return words;
}

/* Runs and samples give a verdict on a change. Without one, only a count of work or of calls is
 * free of noise. Under 1% it has no colour, unless it failed a gate or is a function's or a line's.
 * Nor has a metric, whose rise may be good. */
static enum th_tone tone_of(const struct th_diff_row *row) {
    const struct th_figure *figure = (row->new ?: row->old)->figure;
    long double difference = th_exact_of(row->difference), size = fabsl(difference);
    if (row->has_failed && difference > 0)
        return TONE_WORSE;
    if (row->comparison)
        return th_verdict_tone(row->comparison->verdict);
    bool is_work = figure->source == ORIGIN_NONE || th_counts_work(figure);
    bool is_large = row->kind >= PART_FUNCTION || 100 * size >= th_value_of(row->old);
    if (row->metric || !is_work || !is_large || size <= 0)
        return TONE_PLAIN;
    return difference > 0 ? TONE_WORSE : TONE_BETTER;
}

struct th_cell th_change_cell(struct th_arena *arena, const struct th_diff_row *row,
                              const char *words) {
    struct th_cell cell = th_text_cell(words ?: th_text(arena, th_change_text(row).text));
    cell.value = th_is_within_noise(row)            ? th_real(0)
                 : th_is_known(row->change_percent) ? row->change_percent
                 : th_is_known(row->difference)     ? th_real(row->new ? DBL_MAX : -100)
                                                    : NULL_NUMBER;
    cell.tone = (uint8_t)tone_of(row);
    return th_with_note(cell, row->obstacle);
}

struct th_cell th_difference_cell(struct th_arena *arena, const struct th_diff_row *row) {
    if (!th_is_known(row->difference))
        return (struct th_cell){0};
    const struct th_figure *figure = (row->new ?: row->old)->figure;
    long double difference = th_exact_of(row->difference);
    struct th_number size =
        row->metric ? th_real((double)fabsl(difference)) : th_number(fabsl(difference));
    const char *sign = difference > 0 ? "+" : difference < 0 ? "-" : "";
    struct th_cell cell = th_numeric_text_cell(
        th_format(arena, "%s%s", sign, th_amount_text(size, figure->unit).text), row->difference);
    cell.tone = (uint8_t)tone_of(row);
    return cell;
}
