/* A diff for people. The views need the C locale. */
#pragma once

#include "diff/document.h"

/* For the page and Markdown, which are read from the top, so the gates' findings come first. Fails
 * as th_view_check() does. */
int th_view_diff(struct th_view *view, const struct th_diff *diff);

/* The same for a terminal, which is read from the bottom, so they come last. */
int th_view_diff_for_terminal(struct th_view *view, const struct th_diff *diff);

/* Says on stderr, a line for each, which gates did not pass and why. */
void th_findings_complain(const struct th_diff *diff);
