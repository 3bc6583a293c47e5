/* A summary as rows of text. Each row starts with a word that says what it is. */
#pragma once

#include "baseline/summary.h"

/* For those who open the file. */
#define FIGURES_LEGEND                                                                             \
    "# Written by `tallyho baseline accept`. A function has a count for each event, and its "      \
    "calls.\n"                                                                                     \
    "# A line is NUMBER=COUNTS~CHECKSUM."

void th_figures_put(const struct th_summary *summary, FILE *stream);

/* Start it at zero, but for the first two. */
struct th_figures_reader {
    struct th_arena *arena;
    struct th_summary *summary;
    const char *module, *inlined;
};

/* These give whether the row, which is changed, makes sense; and whether all that must be there is.
 */
bool th_figures_read_row(struct th_figures_reader *reader, char *row);
bool th_figures_are_whole(const struct th_summary *summary);
