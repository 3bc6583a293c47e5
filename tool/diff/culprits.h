/* The functions and lines that changed between two exact profiles, from the largest change down. */
#pragma once

#include "diff/document.h"

enum th_diff_by { DIFF_BY_BOTH, DIFF_BY_FUNCTION, DIFF_BY_LINE };

/* Adds their tables to a view of any medium for people, and nothing for other results. They go by
 * the event of a failed gate, so apply the gates first. It needs the C locale. */
void th_view_culprits(struct th_view *view, const struct th_diff *diff, enum th_diff_by by);
