/* Views of the machine's peak, and of regions held against it. */
#pragma once

#include "report/view.h"

/* Adds the region's percent of peak and its verdict to the latest row; and but for the brief
 * medium, the facts behind them. */
void th_put_roofline(struct th_table *table, const struct th_region *region);

/* Says what the peak is and where it came from, or why there is none. `peak` may be NULL. */
void th_view_peak_note(struct th_view *view, const struct th_peak *peak, bool explains_verdicts);
