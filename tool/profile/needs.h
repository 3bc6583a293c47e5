/* Which functions' lines are looked up, since that is the slow part of making a result. */
#pragma once

#include "profile/tally.h"
#include "report/profile/view.h"

/* Sets `wants_lines`: for all if the result `is_saved`, and else for those that the view shows. */
int th_choose_lines(struct th_tally *tally, const struct th_profile_view *view, bool is_saved);
