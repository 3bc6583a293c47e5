/* A comparison of two results, as C types. It follows the conventions of result/types.h, and
 * borrows from both results. */
#pragma once

#include "result/fields.h"

enum { DIFF_VERSION = 1 };

struct th_diff_figure {
    struct th_figure figure;
    const char *incomplete;
    struct th_number samples, period;
    struct th_unknown *unknown;
};

struct th_diff_row {
    const char *kind, *name, *module, *event, *metric, *only_in, *obstacle;
    struct th_diff_figure *old, *new;
    struct th_number change_percent;
    bool unmatched;
    struct th_comparison *comparison;
    struct th_unknown *unknown;
};

struct th_diff_subject {
    const char *old, *new;
    bool benchmark;
    struct LIST_OF(struct th_diff_row) rows;
    struct th_unknown *unknown;
};

struct th_diff_finding {
    const char *outcome, *text;
    struct th_unknown *unknown;
};

struct th_diff_gate {
    const char *gate, *outcome;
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
    const char *outcome;
    struct th_unknown *unknown;
};

extern const struct th_shape th_diff_shape;
