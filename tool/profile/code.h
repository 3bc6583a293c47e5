/* Copying functions' source and assembly into the result, so that it reads without the files. */
#pragma once

#include "profile/tally.h"
#include "report/options.h"
#include "result/types.h"

/* Adds to the profile's functions the code that the options show and, if it `is_saved`, that of the
 * hottest others within the budget. */
int th_code_add(struct th_arena *arena, struct th_profile *profile, struct th_tally *tally,
                const struct th_report_options *options, bool is_saved);
