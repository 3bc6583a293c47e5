/* A comparison of two results, as C types. docs/diff.md describes its JSON. It follows the
 * conventions of result/types.h, and borrows from both results, which must outlast it. */
#pragma once

#include "report/cell_text.h"
#include "result/fields.h"

enum { DIFF_VERSION = 1 };

enum th_part_kind {
    PART_TOTAL,
    PART_REGION,
    PART_REGIONS_TOTAL,
    PART_SERIES,
    PART_FUNCTION,
    /* Only two exact profiles have these. */
    PART_INLINED,   /* the inlined copies of a function */
    PART_INCLUSIVE, /* a function with all that it called */
    PART_LINE
};

/* From the best to the worst. These are also the exit statuses. */
enum th_outcome { OUTCOME_WITHIN, OUTCOME_OVER, OUTCOME_REFUSED };

struct th_diff_figure {
    const struct th_figure *figure;
    const char *incomplete;           /* why it covers only some of its part */
    struct th_number samples, period; /* if it was worked out from a profile */
    struct th_unknown *unknown;
};

/* One event or metric of one part. A row has an old figure, a new one, or both. */
struct th_diff_row {
    const char *kind_name, *name, *module, *event, *metric, *only_in, *obstacle;
    const struct th_diff_figure *old, *new;
    struct th_comparison *comparison;
    struct th_number change_percent, difference;
    const char *function, *file, *text;
    struct th_number old_line, new_line;
    bool unmatched;
    bool is_gated;   /* a gate failed on it, or named it */
    bool has_failed; /* the first of those */
    enum th_part_kind kind;
    uint32_t part; /* the rows of one part have the same */
    struct th_unknown *unknown;
};

struct th_diff_subject {
    const char *old, *new, *cause;
    bool benchmark;
    struct th_texts exact_events;
    struct LIST_OF(struct th_diff_row) rows;
    struct th_unknown *unknown;
};

struct th_diff_finding {
    enum th_outcome outcome;
    const char *outcome_name, *text;
    struct th_unknown *unknown;
};

struct th_diff_gate {
    const char *gate, *outcome_name;
    struct th_number checked;
    struct LIST_OF(struct th_diff_finding) findings;
    struct th_unknown *unknown;
};

struct th_diff_side {
    const char *path, *failure;
    struct th_unknown *unknown;
};

struct th_diff {
    struct th_arena arena;
    uint64_t tallyho_diff;
    struct th_diff_side *old, *new;
    struct th_texts notes;
    struct LIST_OF(struct th_diff_subject) subjects;
    struct LIST_OF(struct th_diff_gate) gates;
    const char *outcome_name;
    struct th_unknown *unknown;
};

extern const struct th_shape th_diff_shape;

/* A zeroed diff may be closed too. */
void th_diff_close(struct th_diff *diff);

/* Adds to its notes, unless it is there already. A note stops no gate. */
PRINTF(2) void th_diff_note(struct th_diff *diff, const char *format, ...);

/* These two give 0 for NULL. */
static inline long double th_value_of(const struct th_diff_figure *figure) {
    return figure ? th_exact_of(figure->figure->value) : 0;
}

static inline long double th_samples_of(const struct th_diff_figure *figure) {
    return figure ? th_exact_of(figure->samples) : 0;
}

/* Figures that are samples times a period have this, unless the period is 1 on both sides. */
bool th_has_sampling_noise(const struct th_diff_row *row);

/* Whether that noise alone could cause the row's change. */
bool th_is_within_noise(const struct th_diff_row *row);

/* As in "+1.25%", "same", "within noise", "up from 0" or "only in old"; "-" if the figures cannot
 * be compared. */
struct th_label th_change_text(const struct th_diff_row *row);

/* Those words, or else `words`, coloured if the change is more than noise. */
struct th_cell th_change_cell(struct th_arena *arena, const struct th_diff_row *row,
                              const char *words);

/* New less old, with its sign. */
struct th_cell th_difference_cell(struct th_arena *arena, const struct th_diff_row *row);
