/* Views of series, and the public calls that write one. */
#pragma once

#include "report/view.h"

/* In brief, each is one table: its plots, or its samples if they are few. */
void th_view_all_series(struct th_view *view, const struct th_result *result);

/* A table with a row for each count and metric: its least and its most, and its course. */
void th_view_plots(struct th_view *view, const struct th_series *series, enum th_media shown);
