/* A profile as a section of the result. docs/results.md describes it. */
#pragma once

#include "profile/recording.h"
#include "report/options.h"
#include "result/types.h"

/* Sets the result's profile, and adds warnings about modules whose names are in doubt. One that
 * `is_saved` gets all that any view needs; any other gets only what the options show, which is
 * quicker.
 */
int th_profile_add_section(struct th_result *result, struct th_recording *recording,
                           const struct th_report_options *options, bool is_saved);
