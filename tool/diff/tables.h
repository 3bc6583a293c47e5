/* A diff as tables for people. Call these in the C locale. */
#pragma once

#include "report/sheet.h"

void th_diff_print(const json_t *diff, struct th_sheet *sheet);

/* Says on stderr, a line for each, which gates did not pass and why. */
void th_findings_complain(const json_t *diff);
