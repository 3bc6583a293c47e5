/* Drawing a view as CSV, with a line for each cell. */
#pragma once

#include "report/view.h"

/* It needs the C locale, and allocates nothing. */
void th_draw_csv(const struct th_view *view, FILE *stream);
