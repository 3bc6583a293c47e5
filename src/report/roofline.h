/* A region's rate of flops against the machine's peak. */
#pragma once

#include "report/view.h"

/* Its percent of the peak, its verdict, and what those rest on. */
void th_put_against_peak(struct th_table *table, const struct th_region *region);

/* Says what the peak is and where it came from, or why there is none. `peak` may be NULL. */
void th_view_peak(struct th_view *view, const struct th_peak *peak, bool explains_verdicts);

/* Its flops for each declared byte, or else for each counted one. Its value may be absent. */
struct th_figure th_intensity_of(const struct th_region *region);

/* A sentence on why it lacks a rate, a percent or a verdict, and what to do; or NULL if it has them
 * all. `peak` may be NULL. */
const char *th_roofline_gap(struct th_arena *arena, const struct th_region *region,
                            const struct th_peak *peak);
