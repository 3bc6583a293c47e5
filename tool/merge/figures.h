/* The figures of the command and of every region, added up over ranks. A lack of memory is noted as
 * a shortage, after which the sums must not be finished. */
#pragma once

#include "result/types.h"

struct th_figure_sums {
    struct th_result *merged; /* which has the texts in its arena, and gets the sums in the end */
    struct th_rows owners, figures;
    uint32_t ranks;
    /* What keeps figures of one source from adding up all the same. The caller sets these. */
    bool clocks_differ, models_differ;
};

void th_figure_sums_open(struct th_figure_sums *sums, struct th_result *merged);
void th_figure_sums_add(struct th_figure_sums *sums, const struct th_result *result, uint32_t rank);

/* Sets the merged result's counts, metrics and regions, and the counts of its `ranks`. */
void th_figure_sums_finish(struct th_figure_sums *sums);

void th_figure_sums_close(struct th_figure_sums *sums);
