/* Views of an MPI job: which rank a result is of, or how its figures vary over merged ranks. */
#pragma once

#include "report/view.h"

/* Adds the columns of one figure's spread to the latest row: sum, min, mean, max, the ranks that
 * had the min and the max, and the imbalance.
 *
 * `figure` gives the unit and the source, and is NULL for a plain number. Without a spread, it is
 * shown as unavailable. `like` gives the columns' media, group and CSV event. In CSV, "-sum" and
 * the others follow its suffix:
 *
 *     th_put_spread(table, figure, spread,
 *                   COLUMN(NULL, IN_DETAIL | IN_CSV, .group = "cycles by rank",
 *                          .csv_event = "cycles", .csv_suffix = "-ranks"));
 */
void th_put_spread(struct th_table *table, const struct th_figure *figure,
                   const struct th_spread *spread, const struct th_column *like);

/* The imbalance alone, which is empty without a spread. */
struct th_cell th_imbalance_cell(const struct th_spread *spread);

/* The job, the command's counts over its ranks, and the time of each rank. On the page this starts
 * the section "Ranks". */
void th_view_ranks(struct th_view *view, const struct th_result *result);

/* What ends a merged result in text: the profile's functions over ranks, and who is slowest. */
void th_view_rank_findings(struct th_view *view, const struct th_result *result);
