/* Plots that fit in a table's cell, with a character for each bar. The lowest bar is for 0 alone.
 */
#pragma once

#include "report/sheet.h"
#include "result/document.h"

/* Whether `stream` is a terminal whose locale has block characters. */
bool th_wants_blocks(FILE *stream);

/* Adds a bar for each of the first WIDEST_PLOT numbers in `bins`, on a scale from 0. */
void th_sheet_histogram(struct th_sheet_table *table, const json_t *bins,
                        const struct th_sheet *sheet);

/* What there is among a list of numbers and nulls. */
struct th_extent {
    const json_t *least, *most; /* NULL if there is no number */
    double median;
    size_t missing;
};

struct th_extent th_extent_of(const json_t *values);

/* Adds at most `width` bars, on a scale from the least value to the most. A bar for several values
 * shows the one furthest from the median, so spikes and dips stay. One with no number is "?". */
void th_sheet_course(struct th_sheet_table *table, const json_t *values,
                     const struct th_extent *extent, size_t width, const struct th_sheet *sheet);
