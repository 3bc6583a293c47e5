/* When two names in two results stand for one function, module or event. */
#pragma once

#include "result/types.h"

/* The name without the suffixes, hashes and addresses that compilers add: "f" for "f.part.0.cold"
 * or "f.llvm.123". */
const char *th_function_stem(struct th_arena *arena, const char *name);

/* A module's file name without its folder, which may be another in each checkout, and without a
 * library's version. */
const char *th_module_stem(struct th_arena *arena, const char *path);

/* A core's event counts user mode unless it is asked otherwise, so perf's "cycles:u" is plain
 * "cycles" here. The kernel's own events count both modes. */
static inline bool th_counts_user_mode(const struct th_figure *figure) {
    return figure->source != ORIGIN_KERNEL && figure->source != ORIGIN_CLOCK;
}

/* Whether it ends in ":u". */
bool th_names_user_mode(const char *event);

/* The name without ":u" if it ends in that, and else with it. */
const char *th_other_spelling(struct th_arena *arena, const char *event);

/* Whether it has cycles that were estimated at a fixed clock rate, and unless they are "cycles:u"
 * from time in the kernel too. Saved results may have such. `figure` may be NULL. */
bool th_is_fixed_rate_estimate(const struct th_figure *figure);
