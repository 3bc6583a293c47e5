/* The view of a result of `why`. */
#pragma once

#include "report/options.h"
#include "report/view.h"

/* A `view_profile` for any result: one that is not of `why` gets th_view_profile(). */
int th_view_why(struct th_view *view, const struct th_result *result,
                const struct th_report_options *options);
