/* The view of a result's regions, which may be BLAS routines. In brief it is one table, which ends
 * with the command's own figures if the result has them. */
#pragma once

#include "report/view.h"

void th_view_regions(struct th_view *view, const struct th_result *result);
