/* A diff for people. The views need the C locale. */
#pragma once

#include "diff/culprits.h"

/* Zeroed, it suits the page and Markdown, which are read from the top. */
struct th_diff_style {
    enum th_diff_by by;
    bool ends_with_findings; /* for a terminal, which is read from the bottom */
};

/* Fails as th_view_check() does. */
int th_view_diff(struct th_view *view, const struct th_diff *diff, struct th_diff_style style);

/* Adds a note for each finding of each gate. */
void th_view_findings(struct th_view *view, const struct th_diff *diff);

/* Says on stderr, a line for each, which gates did not pass and why. */
void th_findings_complain(const struct th_diff *diff);
