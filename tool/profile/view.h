/* The view of a result's profile, in every medium. */
#pragma once

#include "report/options.h"
#include "report/view.h"

/* For `view_profile` in the options. Fails with -ENOENT if the function to annotate is unknown or
 * ambiguous, and with -ENODATA if CSV is to list what the profile lacks. */
int th_view_profile(struct th_view *view, const struct th_result *result,
                    const struct th_report_options *options);
