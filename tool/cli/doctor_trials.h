/* Runs each portable event on work whose count is known. */
#pragma once

#include "report/sheet.h"

/* Prints the table of trials. Adds to `problems`, under each cause and remedy, the names of the
 * events that it holds for. Returns whether every figure that was counted was right. */
bool print_trials(struct th_sheet *sheet, json_t *problems);
