/* The tables of regions' counts and metrics, and of their spread over merged ranks. */
#pragma once

#include "report/region_rows.h"

void th_region_counts_print(const struct th_region_rows *rows);
