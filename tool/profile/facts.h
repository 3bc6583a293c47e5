/* What a view says of a profile besides its lists. */
#pragma once

#include "report/view.h"

/* How it was sampled or counted. */
void th_view_facts(struct th_view *view, const struct th_profile *profile);

/* Why it has no rows. */
void th_view_emptiness(struct th_view *view, const struct th_profile *profile);

/* Its note, and warnings of samples that were lost or cut. */
void th_view_remarks(struct th_view *view, const struct th_result *result);
