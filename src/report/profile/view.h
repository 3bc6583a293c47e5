/* What to show of a profile. */
#pragma once

#include "base/common.h"

enum th_by { BY_FUNCTION, BY_LINE, BY_ADDRESS, BY_DATA, BY_STACK };

#define ALL_ROWS SIZE_MAX

/* Zeroed, it is the default view. */
struct th_profile_options {
    enum th_by by;
    const char *annotate; /* the function whose source and assembly to show, or NULL */
    size_t top;           /* the most rows, or 0 for the default */
};

/* The most rows that a table has. */
static inline size_t th_view_rows(const struct th_profile_options *view) {
    return view->top ?: view->by == BY_STACK ? 10 : 25;
}

/* Whether inlined code with so many samples gets a row: from 1% of the total up. */
static inline bool th_view_shows_inlined(const struct th_profile_options *view, uint64_t samples,
                                         uint64_t total) {
    return samples > 0 && (view->top == ALL_ROWS || samples > (total - 1) / 100);
}
