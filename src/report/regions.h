/* The view of a result's regions, which may be BLAS routines. In brief it is one table, which ends
 * with the command's own figures if the result has them. */
#pragma once

#include "report/cell_text.h"

void th_view_regions(struct th_view *view, const struct th_result *result);

/* The name of a class of sizes, as in "size 8-15". */
struct th_label th_size_text(const struct th_region *size);
