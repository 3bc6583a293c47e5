/* A row's change in words. */
#pragma once

#include "report/numbers.h"

/* As in "+1.25%", "same", "within noise", "up from 0" or "only in old"; "-" if it cannot be
 * compared. */
struct th_sheet_number th_change_text(const json_t *row);
