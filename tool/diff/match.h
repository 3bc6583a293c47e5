/* Bringing every kind of result into one form, and finding what in the new one stands for what in
 * the old.
 *
 * A *subject* is a benchmark, or a result's own figures. Its *parts* are its total, regions, series
 * and functions. Each subject or part is in one pair, of which the other side may be NULL. Pairs
 * are in the old result's order, and then come those that only the new one has. */
#pragma once

#include "diff/document.h"
#include "result/benchmarks.h"

enum th_side { OLD, NEW, SIDES };

/* ---- Subjects ---- */

struct th_subject {
    struct th_benchmark own;
    const struct th_result *result; /* NULL for a benchmark */
};

struct th_subject_pair {
    const struct th_subject *in[SIDES];
};
struct th_subject_pairs LIST_OF(struct th_subject_pair);

/* Where one of a pair has an event only with ":u" and the other only without, both get it without.
 * The results do not change. */
struct th_subject_pairs th_match_subjects(struct th_arena *arena, const struct th_result *old,
                                          const struct th_result *new);

static inline const struct th_profile *th_profile_of(const struct th_subject *subject) {
    return subject && subject->result ? subject->result->profile : NULL;
}

/* ---- Parts ---- */

struct th_diff_figures LIST_OF(struct th_diff_figure);

struct th_part {
    enum th_part_kind kind;
    const char *name, *module;
    struct th_diff_figures counts, metrics;
    /* From an exact profile. The first four are as in a row. */
    const char *function, *file, *text;
    struct th_number line;
    bool did_not_run; /* so its figures are 0 */
};

struct th_part_pair {
    const struct th_part *in[SIDES];
};
struct th_part_pairs LIST_OF(struct th_part_pair);

/* The parts are in `scratch`, and their names and figures in `arena`. */
struct th_part_pairs th_match_parts(struct th_arena *arena, struct th_arena *scratch,
                                    const struct th_subject_pair *subjects, bool with_functions);

/* The figure, in the arena. Without memory, one that is unavailable. */
const struct th_figure *th_kept_figure(struct th_arena *arena, struct th_figure figure);

/* NULL if none has that name. */
struct th_diff_figure *th_find_figure(struct th_diff_figures figures, const char *name);

/* The figure for so many of a profile's samples. */
struct th_diff_figure th_sampled_figure(struct th_arena *arena, const struct th_profile *profile,
                                        long double samples);
