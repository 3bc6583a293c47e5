/* The intervals of `tallyho stat -I`: shown as they come, and kept for the result. */
#pragma once

#include "count/series/series.h"
#include "perf_lines.h"

/* Reads "100ms", "0.5s", "2m" or "1h". A bare number is milliseconds, as in perf. */
int interval_parse(const char *text, uint64_t *ns);

/* Set samples.layout and `shown`, zero the rest, and free samples.rows. */
struct intervals {
    struct th_samples samples;
    size_t room;
    size_t shown;            /* how many of the layout's first events the user asked for */
    struct perf_lines *perf; /* which then prints them; or NULL */
};

/* Adds the interval between two readings, and prints its line on stderr. */
int intervals_add(struct intervals *intervals, uint64_t end_ticks, const uint64_t *later,
                  const uint64_t *earlier);

/* Prints on stderr a plot of each event that had a column, and of each metric. */
void intervals_plot(const struct intervals *intervals);
