/* Views of figures by event: a command's own, and the columns that other such tables share. */
#pragma once

#include "report/view.h"

/* The command's counts and metrics, with their spread over any repeated runs. */
void th_view_counts(struct th_view *view, const struct th_result *result, enum th_media shown);

/* The figures as one paragraph of text, in which those of one source are together. */
void th_view_figures_in_words(struct th_view *view, const char *label, struct th_figures figures);

/* The runs' median distance from the median, as a share of it. Either may be NULL. */
struct th_cell th_run_spread(const struct th_figure *figure,
                             const struct th_statistics *statistics);

/* Adds the statistics of the row's figure, if there are any. */
void th_put_statistics(struct th_table *table, const struct th_figure *figure,
                       const struct th_statistics *statistics);

/* For CSV, adds the part of the row's figure that was counted, if it has one. */
void th_put_partial(struct th_table *table, const struct th_figure *figure, const char *event);

/* For people, a table of those parts. It stands apart, so that nobody takes them for whole. */
void th_view_partial_counts(struct th_view *view, struct th_figures counts);
