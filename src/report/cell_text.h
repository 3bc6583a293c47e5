/* Numbers and cells as people read them, in every medium but CSV. Call these in the C locale. */
#pragma once

#include "report/view.h"

struct th_label {
    char text[MAX_HISTOGRAM_BINS * sizeof "█"];
};

/* An amount, rescaled to suit its unit: "1,234,567", "12.35" "ms", "3.2" "MiB". One that is not
 * known is "-". */
struct th_amount {
    char digits[48];
    char unit[16];
};

/* `unit` may be NULL. If it is compact, a count of a million or more is rounded: "1.235" "G". */
struct th_amount th_amount_of(struct th_number number, const char *unit, bool is_compact);

/* Digits and unit together, for a sentence. */
struct th_label th_amount_text(struct th_number number, const char *unit);
struct th_label th_whole_text(uint64_t number);

/* A text of more than `room` bytes loses its middle. A label must have that much room. */
struct th_label th_shortened(const char *text, size_t room);

/* The source and the mark of translation, as in "clock*". */
struct th_label th_source_text(const struct th_cell *cell);

/* Rounded down, so that a scaled count never claims 100%. */
int th_coverage_percent(const struct th_cell *cell);

/* A histogram or a course, in at most `width` bars. The lowest bar is for 0 alone. A bar for
 * several values shows the one furthest from their median, so spikes and dips stay, or "?" if none
 * is known.
 */
struct th_label th_plot_text(const struct th_cell *cell, size_t width, bool has_blocks);

/* What the figures of a column have in common: the source and mark of the first that is known, and
 * a note if they all have that one, but for totals with another. Its kind is CELL_EMPTY if no cell
 * has a source, or if the table has a column of sources. `common` has an entry for each column, by
 * id. */
void th_table_sources(const struct th_table *table, struct th_cell *common);
