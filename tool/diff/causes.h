/* Which cause of cycles changed, between two results that have the model's. */
#pragma once

#include "diff/document.h"

/* Sets the subject's `cause`, if its rows have the causes on both sides, and one has changed. */
void th_diff_find_cause(struct th_diff_subject *subject);

/* Notes a result of `why` whose causes cannot be trusted. `side` is "old" or "new". */
void th_diff_note_fit(struct th_diff *diff, const struct th_result *result, const char *side);

/* Whether it is one of the model's totals, of which the table of causes says enough. */
bool th_is_told_with_causes(const struct th_diff_subject *subject, const struct th_diff_row *row);

/* Gives whether it had any to show. It needs the C locale. */
bool th_view_changed_causes(struct th_view *view, const struct th_diff *diff);
