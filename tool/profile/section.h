/* A profile as a section of the result. docs/results.md describes it. */
#pragma once

#include "profile/exact.h"
#include "profile/recording.h"
#include "report/options.h"
#include "result/types.h"

/* Sets the result's profile, and adds warnings about modules whose names are in doubt. One that
 * `is_saved` gets all that any view needs; any other gets only what the options show, which is
 * quicker.
 */
int th_profile_add_section(struct th_result *result, struct th_recording *recording,
                           const struct th_report_options *options, bool is_saved);

/* The same for one of an exact profile's parts, whose places are in the recording's modules. The
 * result's own counts are left to the caller. */
int th_profile_add_exact(struct th_result *result, struct th_recording *recording,
                         const struct th_exact_profile *exact, const struct th_exact_part *part,
                         const struct th_report_options *options, bool is_saved);

/* The same with all that an export needs, which is no source or assembly. */
int th_profile_add_bare(struct th_result *result, struct th_recording *recording,
                        const struct th_exact_profile *exact, const struct th_exact_part *part);

/* An exact one to save, with lines and code only for the functions whose `wants_lines` is true once
 * `choose` has seen the tally. */
struct th_tally;
int th_profile_add_exact_lines(struct th_result *result, struct th_recording *recording,
                               const struct th_exact_profile *exact,
                               const struct th_exact_part *part,
                               void (*choose)(struct th_tally *tally, void *context),
                               void *context);
