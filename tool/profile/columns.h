/* The figures of a row in a profile's tables: their columns, and the one that sorts the rows. */
#pragma once

#include "profile/data.h"
#include "report/options.h"
#include "report/view.h"

/* What does not apply is zero. */
struct th_amounts {
    struct th_tracks samples;
    struct th_number inclusive_samples, calls;
    const uint64_t *values, *inclusive; /* of each event of an exact profile */
    struct th_number waiting_samples;   /* of a thread or process */
};

struct th_amounts th_function_amounts(const struct th_profile_data *data,
                                      const struct th_function_row *function);

static inline struct th_amounts th_total_amounts(const struct th_profile_data *data) {
    return (struct th_amounts){data->samples, .values = data->totals};
}

/* ---- Sorting ---- */

/* Zeroed, it is by samples or by the first event. */
struct th_sort {
    enum { SORT_OWN, SORT_INCLUSIVE, SORT_CALLS, SORT_METRIC, SORT_NAME, SORT_MODULE } kind;
    uint32_t event; /* shares are of this one */
    const struct th_metric *metric;
};

/* Reads the options' `sort`, for a profile of these events. Fails with the columns that there are.
 */
int th_sort_parse(struct th_sort *sort, const struct th_report_options *options,
                  struct th_texts events, bool is_exact);

/* ---- Columns ---- */

struct th_columns {
    const struct th_profile_data *data;
    struct th_sort sort;
    struct th_count counts[MAX_EVENTS]; /* the events, for metrics; with the latest row's values */
    const struct th_metric *metrics[MAX_EVENTS];
    size_t metric_count;
};

/* `counts` are the result's own, which have the events' notes. */
int th_columns_open(struct th_columns *columns, const struct th_profile_data *data,
                    struct th_figures counts, const struct th_report_options *options);

/* The row's samples, or its count of the event that shares are of. */
uint64_t th_own_amount(const struct th_columns *columns, const struct th_amounts *amounts);
uint64_t th_inclusive_amount(const struct th_columns *columns, const struct th_amounts *amounts);

/* What the row has in the column that sorts; or -1 for nothing. Names have none. */
long double th_sort_value(struct th_columns *columns, const struct th_amounts *amounts);

/* Whether they leave a line too little room for a name after them. */
bool th_columns_are_wide(const struct th_columns *columns, const struct th_view *view,
                         const struct th_report_options *options);

/* These put cells for people. Shares are of `total`. Beside code, 0 is left blank, and there are no
 * metrics. */
void th_put_own(struct th_table *table, struct th_columns *columns,
                const struct th_amounts *amounts, const struct th_amounts *total, bool is_by_code);

/* Calls, and the inclusive share or counts. `has_all` asks for every event's even in brief. */
void th_put_inclusive(struct th_table *table, const struct th_columns *columns,
                      const struct th_amounts *amounts, bool has_all);

/* For CSV, each with the note: one number; and all of a row's but its own samples. */
void th_put_csv_number(struct th_table *table, const struct th_profile_data *data,
                       const char *heading, struct th_number number, const char *note);
void th_put_csv_amounts(struct th_table *table, struct th_columns *columns,
                        const struct th_amounts *amounts, const char *note);

/* A count of the event that shares are of, which is blank if it is 0. */
struct th_cell th_lead_cell(const struct th_columns *columns, uint64_t amount);
