/* The rows of a view of a profile, from the most samples down, for tables and CSV to print. */
#pragma once

#include "report/options.h"
#include "result/profile/data.h"

enum th_listed_kind {
    LISTED_ROW,
    LISTED_INLINED, /* a part of the row before */
    LISTED_REST,    /* what the rows leave over; `name` says what that is */
};

/* What does not apply is zero. */
struct th_listed {
    enum th_listed_kind kind;
    struct th_tracks samples;
    const char *name, *module;
    const struct th_function_row *function;
    const struct th_line_row *line;
    const struct th_address_row *address;
    const json_t *data;
    const uint32_t *labels; /* of a stack, innermost first */
    size_t depth;
};

typedef void th_listed_visitor(const struct th_profile_data *data, const struct th_listed *row,
                               void *context);

/* Why the profile cannot be listed this way, with the remedy; or NULL. */
const char *th_listing_obstacle(const struct th_profile_data *data, enum th_by by);

int th_listing_each(const struct th_profile_data *data, const struct th_report_options *view,
                    th_listed_visitor *visit, void *context);
