/* What the user asked to see of a result. */
#pragma once

#include "base/common.h"

enum th_by {
    BY_FUNCTION,
    BY_LINE,
    BY_ADDRESS,
    BY_DATA,
    BY_STACK,
    BY_INLINED,
    BY_CALLER,
    BY_MODULE,
    BY_THREAD,
    BY_PROCESS,
    BY_OPERATION
};

#define ALL_ROWS SIZE_MAX

struct th_view;
struct th_result;

/* Zeroed, it asks for the defaults. */
struct th_report_options {
    enum th_by by;
    const char *annotate; /* the function whose source and assembly to show, or NULL */
    size_t top;           /* the most rows, or 0 for the default */
    bool is_verbose;      /* every table, and not only the answer */
    /* Only the tool has results with a profile, so it brings their view: th_view_profile(). */
    int (*view_profile)(struct th_view *, const struct th_result *,
                        const struct th_report_options *);
    const char *sort; /* the column that puts a profile's rows in order, as typed; or NULL */
};

/* The most rows that a table has. */
static inline size_t th_profile_rows(const struct th_report_options *view) {
    return view->top ?: view->by == BY_STACK || view->by == BY_CALLER ? 10 : 25;
}

/* Whether inlined code with so many samples gets a row: from 1% of the total up. */
static inline bool th_shows_inlined(const struct th_report_options *view, uint64_t samples,
                                    uint64_t total) {
    return samples > 0 && (view->top == ALL_ROWS || samples > (total - 1) / 100);
}
