/* Copying functions' source and assembly into the result, so that it reads without the files. */
#pragma once

#include "profile/tally.h"
#include "report/options.h"

/* Adds to the section's functions those that the view shows and, if it `is_saved`, the hottest
 * others within the budget. */
int th_code_add(json_t *section, struct th_tally *tally, const struct th_report_options *view,
                bool is_saved);
