/* The peak and the roofline in a result of regions. */
#pragma once

#include "regions/figures.h"
#include "result/types.h"

/* The regions, classes of sizes and total that did flops, with what each achieved. */
struct th_flop_rows LIST_OF(struct th_flop_row);

/* Adds the region, whose `figures` are the sum of `parts`, unless it has no flops or no time. */
void th_flop_rows_add(struct th_arena *arena, struct th_flop_rows *rows, struct th_region *region,
                      struct th_parts parts, const struct th_region_counts *figures);

/* If there are rows, this adds the peak to the result, and to each row its percent of peak and its
 * verdict. It may measure the peak, if that disturbs nothing. */
void th_peak_add_to(struct th_result *result, const struct th_snapshot *snapshot,
                    struct th_flop_rows rows);

/* For the tool, once its command has ended: adds only the peak, measured if none is cached, and
 * gives its rates. False if there is none. */
struct th_rates;
bool th_peak_add_alone(struct th_result *result, struct th_rates *rates);
