#include "diff/document.h"

// clang-format off
#define OUTCOME(rules, about) FIELD(outcome, rules, about, "within|over|refused")

#define RECORD struct th_diff_figure
static const struct th_shape figure = {SHAPE("diff_figure", ONE_LINE,
    "A figure. One from a profile also has samples and period, and a number of calls has an empty "
    "source.",
    FIGURE_FIELDS(figure., ""),
    FIELD(incomplete, 0, "Why it lacks a part"),
    FIELD(samples, WHOLE),
    FIELD(period, WHOLE))};
#undef RECORD

#define RECORD struct th_diff_row
static const struct th_shape row = {SHAPE("diff_row", ONE_LINE, NULL,
    FIELD(kind, REQUIRED, NULL, "total|region|regions-total|series|function"),
    FIELD(name, 0),
    FIELD(module, 0),
    FIELD(event, 0),
    FIELD(metric, 0),
    ONE(old, figure, 0),
    ONE(new, figure, 0),
    FIELD(change_percent, NULLABLE | SIGNED, "Null for a rise from 0"),
    ONE(comparison, th_comparison_shape, 0),
    FIELD(only_in, 0, NULL, "old|new"),
    FIELD(unmatched, 0, "The other result lacks the whole part"),
    FIELD(obstacle, 0, "Why the figures cannot be compared"))};
#undef RECORD

#define RECORD struct th_diff_subject
static const struct th_shape subject = {SHAPE("diff_subject", MANY_LINES, "A command or benchmark",
    FIELD(old, 0),
    FIELD(new, 0),
    FIELD(benchmark, 0),
    MANY(rows, row, REQUIRED))};
#undef RECORD

#define RECORD struct th_diff_finding
static const struct th_shape finding = {SHAPE("diff_finding", ONE_LINE, NULL,
    OUTCOME(REQUIRED, NULL),
    FIELD(text, REQUIRED))};
#undef RECORD

#define RECORD struct th_diff_gate
static const struct th_shape gate = {SHAPE("diff_gate", MANY_LINES, NULL,
    FIELD(gate, REQUIRED),
    OUTCOME(REQUIRED, NULL),
    FIELD(checked, WHOLE, "How many figures"),
    MANY(findings, finding, 0))};
#undef RECORD

#define RECORD struct th_diff_side
static const struct th_shape side = {SHAPE("diff_side", ONE_LINE, NULL,
    FIELD(path, REQUIRED),
    FIELD(failure, 0, "If a run failed"))};
#undef RECORD

#define RECORD struct th_diff
const struct th_shape th_diff_shape = {SHAPE("diff", MANY_LINES,
    "No part of a result, but the document that tallyho diff --format json writes. diff.md has the "
    "details.",
    FIELD(tallyho_diff, REQUIRED, "The format version: 1"),
    ONE(old, side, REQUIRED),
    ONE(new, side, REQUIRED),
    FIELDS(notes, 0),
    MANY(subjects, subject, REQUIRED),
    MANY(gates, gate, 0),
    OUTCOME(0, "The worst of the gates'"))};
// clang-format on
