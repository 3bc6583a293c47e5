/* A plot for each event and metric of a series. */
#pragma once

#include "report/sheet.h"

/* Prints nothing for a series of fewer than two samples. */
void th_series_plots_print(const json_t *series, struct th_sheet *sheet);
